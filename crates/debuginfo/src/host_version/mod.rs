//! Types and variables for GCC's device code, whose PTX has only lines.
//!
//! GCC compiles each target region twice from the same tree: for the device, and for the host as a fallback.
//! That host version has DWARF, and unpacks the same table of mapped items. So following its first instructions
//! shows how each variable is reached from the kernel's argument.

mod machine;
mod region;
mod term;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gimli::LittleEndian;
use machine::Code;
pub use region::{Binding, Item, Region};
pub use term::Term;

use crate::dwarf::{Dwarf, Entry, Slice};
use crate::{Error, Globals, Type, type_entries};

/// The host's half of an executable or library that has device code.
pub struct HostVersion {
    dwarf: Arc<Dwarf>,
    /// `.text`, and its address.
    text: (Vec<u8>, u64),
    /// The entries of each function that has a body, by symbol.
    functions: HashMap<String, Vec<usize>>,
    regions: Mutex<HashMap<String, Option<Arc<Region>>>>,
    globals: OnceLock<Result<Globals, Error>>,
}

/// What a name means in one function.
pub enum Meaning {
    /// It is declared there, so only a thread's registers or stack have it.
    Local,
    /// The function is part of the region, or has no variable of that name.
    Outer { is_in_region: bool },
}

/// The host's symbol for a function in PTX, without the marks of clones.
fn host_symbol(symbol: &str) -> String {
    let parts: Vec<&str> = symbol.split('$').collect();
    let kept = parts.iter().rposition(|part| *part == "_omp_fn").map_or(1, |mark| mark + 2);
    parts[..kept.min(parts.len())].join(".")
}

impl HostVersion {
    pub fn new(
        sections: HashMap<String, Vec<u8>>,
        text: Vec<u8>,
        address: u64,
    ) -> Result<HostVersion, Error> {
        let dwarf = Arc::new(Dwarf::of_host(sections)?);
        let mut functions = HashMap::<_, Vec<_>>::new();
        for &offset in &dwarf.bodies {
            if let Some(symbol) = dwarf.entry(offset)?.symbol()? {
                functions.entry(symbol).or_default().push(offset);
            }
        }
        Ok(HostVersion {
            dwarf,
            text: (text, address),
            functions,
            regions: Mutex::default(),
            globals: OnceLock::new(),
        })
    }

    fn sections(&self) -> Result<gimli::Dwarf<Slice<'_>>, Error> {
        gimli::Dwarf::load(|id| Ok(Slice::new(self.dwarf.sections()?.section(id.name()), LittleEndian)))
    }

    fn code_of<'a>(&'a self, function: &Entry<'a>) -> Result<Option<Code<'a>>, Error> {
        let sections = self.sections()?;
        let Some(range) = sections.die_ranges(&sections.unit(function.header)?, &function.raw)?.next()?
        else {
            return Ok(None);
        };
        let offset = |address: u64| address.wrapping_sub(self.text.1) as usize;
        Ok(self
            .text
            .0
            .get(offset(range.begin)..offset(range.end))
            .map(|bytes| Code { bytes, start: range.begin }))
    }

    /// The entries that a function in PTX may be. Static functions of several files can share a symbol.
    fn entries(&self, symbol: &str) -> &[usize] {
        self.functions.get(&host_symbol(symbol)).map_or(&[], Vec::as_slice)
    }

    /// The region that a kernel runs. `file` is its source.
    pub fn region(&self, kernel: &str, file: &str) -> Result<Option<Arc<Region>>, Error> {
        let mut regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = regions.get(kernel) {
            return Ok(known.clone());
        }
        let (sections, mut entries) = (self.sections()?, Vec::new());
        for &offset in self.entries(kernel) {
            entries.push(self.dwarf.entry(offset)?);
        }
        let is_from_file = |entry: &Entry| {
            let name = sections.unit(entry.header).ok().and_then(|unit| unit.name);
            name.is_some_and(|name| name.to_string_lossy().rsplit('/').next() == file.rsplit('/').next())
        };
        if entries.len() > 1 {
            entries.retain(is_from_file);
        }
        let region = if let [only] = &entries[..] { Some(Arc::new(self.read_region(only)?)) } else { None };
        Ok(regions.entry(kernel.to_owned()).or_insert(region).clone())
    }

    /// Whether a function in PTX was made of the region, or of a construct in it.
    pub fn is_part(&self, function: &str, region: &Region) -> bool {
        self.entries(function).iter().any(|entry| region.functions.contains(entry))
    }

    /// The host's code says nothing of where a block ends on the device, so a local counts from its line on.
    pub fn meaning(
        &self,
        name: &str,
        function: &str,
        line: u32,
        region: Option<&Region>,
    ) -> Result<Meaning, Error> {
        if let Some(region) = region.filter(|region| self.is_part(function, region)) {
            let is_item = region.items.iter().any(|item| item.name == name);
            let is_local =
                region.locals.iter().any(|(own, at)| own == name && (*at <= line.into() || !is_item));
            return Ok(if is_local { Meaning::Local } else { Meaning::Outer { is_in_region: true } });
        }
        for &offset in self.entries(function) {
            for (_, entry) in region::own_descendants(&self.dwarf.entry(offset)?)? {
                if matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
                    && !entry.has(gimli::DW_AT_declaration)
                    && entry.name()?.as_deref() == Some(name)
                {
                    return Ok(Meaning::Local);
                }
            }
        }
        Ok(Meaning::Outer { is_in_region: false })
    }

    /// The symbol and type of each variable outside functions that a name may mean.
    pub fn variables(&self, name: &str) -> Result<Vec<(String, Type)>, Error> {
        let mut found = Vec::new();
        for &offset in &self.dwarf.globals {
            let entry = self.dwarf.entry(offset)?;
            if let Some(symbol) = entry.symbol()?.filter(|_| entry.has(gimli::DW_AT_location))
                && (entry.name()?.as_deref() == Some(name) || crate::name_matches(name, &symbol))
            {
                found.push((symbol, type_entries::read(&self.dwarf, entry.type_offset()?)?));
            }
        }
        Ok(found)
    }

    /// For its types and enumerators. The locations of its variables are the host's.
    pub fn globals(&self) -> Result<&Globals, Error> {
        self.globals.get_or_init(|| Globals::read(&self.dwarf)).as_ref().map_err(Error::clone)
    }
}
