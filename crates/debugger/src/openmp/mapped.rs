//! Names in GCC's device code: a target region's mapped variables, and those that are `declare target`.

use std::sync::Arc;

use debuginfo::host_version::{Binding, HostVersion, Item, Meaning, Region, Term};
use debuginfo::{Target, Type, TypeKind};
use engine::{Address, CodeAddress};

use crate::frame::line_at;
use crate::scope::Scope;
use crate::value::{self, Number};
use crate::{Error, Result, Style, Value};

/// In gfortran's array descriptor, the stride and bounds of each dimension follow this many bytes.
const DESCRIPTOR_HEAD: u64 = 40;

fn no_location(name: &str, more: &str) -> Error {
    Error::new(format!("The compiler gave no location for \"{name}\" on the device. {more}"))
}

impl<'a> Scope<'a> {
    /// Whether the code here is GCC's.
    pub fn is_offloaded(&self) -> bool {
        self.modules
            .get(self.site.map_or(0, |site| site.point.module))
            .is_some_and(|module| module.host_version().is_some())
    }

    fn loaded_host_version(&self) -> Option<&'a Result<HostVersion, String>> {
        Some(&***self.modules.get(self.site.map_or(0, |site| site.point.module))?.host_version()?)
    }

    pub fn host_version(&self) -> Option<&'a HostVersion> {
        self.loaded_host_version()?.as_ref().ok()
    }

    /// What to add when a name isn't known in GCC's code.
    pub fn offload_hint(&self) -> Option<String> {
        Some(match self.loaded_host_version()? {
            Ok(_) => {
                "The compiler gave no location for variables in device code, but for those that are mapped."
                    .to_owned()
            }
            Err(why) => format!("The compiler gave no location for variables in device code. {why}"),
        })
    }

    fn symbol_at(&self, point: CodeAddress) -> &'a str {
        &self.modules[point.module].module().functions()[point.function].name
    }

    /// The one that the thread runs. With no thread it is that of the code here, or any that has such an item.
    fn region(&self, item: &str) -> Result<Option<Arc<Region>>> {
        let Some((version, site)) = self.host_version().zip(self.site) else { return Ok(None) };
        let file = line_at(self.modules, site).map(|at| at.file).unwrap_or_default();
        if let Some((thread, _)) = self.thread {
            let Some(&kernel) = thread.stack().last() else { return Ok(None) };
            let own = thread.program().construct(kernel.module, kernel.function).map_or(file, |at| at.file);
            return Ok(version.region(self.symbol_at(kernel), &own)?);
        }
        let kernels =
            self.modules.iter().flat_map(|info| info.module().functions()).filter(|it| it.is_kernel);
        let regions = kernels.filter_map(|kernel| version.region(&kernel.name, &file).ok()?);
        let rank = |region: &Arc<Region>| {
            (
                version.is_part(self.symbol_at(site.point), region),
                region.items.iter().any(|it| it.name == item),
            )
        };
        Ok(regions.max_by_key(rank))
    }

    fn evaluate(&self, term: &Term) -> Option<u64> {
        let table = u64::from_le_bytes(*self.thread?.0.launch().arguments.first_chunk()?);
        term.evaluate(table, &|address, into| self.read(address, into))
    }

    /// Whether a pointer was made from a slot that holds this address.
    pub(super) fn is_section_start(&self, name: &str, address: u64) -> bool {
        let Some((region, (thread, _))) = self.region(name).ok().flatten().zip(self.thread) else {
            return false;
        };
        region.items.iter().filter(|item| item.name == name).any(|item| {
            match region.binding(item, thread.launch().id) {
                Binding::Value(term) => {
                    term.summands().iter().any(|part| self.evaluate(part) == Some(address))
                }
                _ => false,
            }
        })
    }

    fn item_value(&self, region: &Region, item: &Item) -> Result<Value> {
        let (name, ty) = (&item.name, item.ty.clone());
        let known =
            |term| self.evaluate(&term).ok_or_else(|| Error::new(format!("\"{name}\" is not mapped.")));
        let scalar = |term| known(term).map(|bits| Value::from_bytes(item.ty.clone(), &bits.to_le_bytes()));
        let binding =
            self.thread.map_or(item.binding.clone(), |(it, _)| region.binding(item, it.launch().id));
        match binding {
            // A condition is being checked, for which the type is enough.
            Binding::Object(_) | Binding::Value(_) | Binding::Unknown
                if self.thread.is_none() && (item.is_undescribed || !matches!(binding, Binding::Unknown)) =>
            {
                Ok(Value::at((0..item.rank.unwrap_or(0)).fold(ty, |element, _| element.array(1)), 0))
            }
            Binding::Object(term) if let Some(rank) = item.rank => {
                self.described_array(name, ty, known(term)?, rank)
            }
            Binding::Object(term) => Ok(self.object_at(ty, known(term)?)),
            Binding::Value(term) => scalar(term),
            Binding::FirstValue(term) => {
                let first = scalar(term).and_then(|first| value::describe(&first, Style::default(), self));
                let first = first
                    .map(|text| format!(", which was {text} when the region started"))
                    .unwrap_or_default();
                Err(no_location(name, &format!("The region has its own copy{first}.")))
            }
            Binding::Unknown if item.is_undescribed && !item.is_scalar() => Err(no_location(
                name,
                "If it is mapped, only the host frame that started the region can tell where; see \"info omp maps\".",
            )),
            Binding::Unknown => Err(no_location(name, "Only mapped variables have one.")),
        }
    }

    /// A Fortran array as C would have it, with the last dimension first.
    fn described_array(&self, name: &str, element: Type, descriptor: u64, rank: usize) -> Result<Value> {
        let word = |offset: u64| {
            let mut bytes = [0; 8];
            self.read_memory(descriptor.wrapping_add(offset), &mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        let start = Some(word(0)?).filter(|&start| start != 0);
        let start = start.ok_or_else(|| Error::new(format!("\"{name}\" is not allocated on the device.")))?;
        let (mut ty, mut stride) = (element, 1);
        for at in (0..rank as u64).map(|dimension| DESCRIPTOR_HEAD + 24 * dimension) {
            if word(at)? != stride {
                return Err(Error::new(format!("\"{name}\" is not contiguous, which is not supported.")));
            }
            let count =
                word(at + 16)?.wrapping_sub(word(at + 8)?).wrapping_add(1).cast_signed().max(0) as u64;
            (ty, stride) = (ty.array(count), stride.wrapping_mul(count));
        }
        Ok(Value::at(ty, start))
    }

    /// A variable of the device's own. One of the runtime's has no type, as in GDB.
    fn device_global(&self, name: &str) -> Result<Option<Value>> {
        let untyped = TypeKind::Opaque { name: "<data variable, no debug info>".to_owned(), size: 1 };
        let typed =
            self.host_version().map(|version| version.variables(name)).transpose()?.unwrap_or_default();
        let candidates = if typed.is_empty() { vec![(name.to_owned(), untyped.into())] } else { typed };
        let mut found = Vec::new();
        for (symbol, ty) in candidates {
            let mut all =
                self.modules.iter().flat_map(|info| info.module().variables()).map(|it| it.name.as_str());
            let is_it = |own: &&str| {
                own.strip_prefix(&symbol).is_some_and(|rest| rest.is_empty() || rest.starts_with("$l"))
            };
            let Some(own) = all.find(is_it) else { continue };
            let address = match self.address_of(own) {
                None if self.thread.is_none() => Some(0),
                // `declare target link` leaves the device only a pointer.
                Some(link) if own.ends_with("$linkptr") => {
                    let address = Value::at(ty.pointer(), link).target_address(self)?;
                    Some(
                        Some(address)
                            .filter(|&it| it != 0)
                            .ok_or_else(|| Error::new(format!("\"{name}\" is not mapped.")))?,
                    )
                }
                address => address,
            };
            found.extend(address.map(|address| (debuginfo::demangle(own), Value::at(ty, address))));
        }
        if found.len() > 1 {
            let names: Vec<_> = found.iter().map(|(name, _)| name.as_str()).collect();
            return Err(Error::new(format!(
                "\"{name}\" is ambiguous: the device has {}.",
                names.join(" and ")
            )));
        }
        Ok(found.pop().map(|(_, value)| value))
    }

    /// In a function that the region calls, its variables can be named too, unless something there hides them.
    pub fn offloaded(&self, name: &str) -> Result<Option<Value>> {
        let Some((version, site)) = self.host_version().zip(self.site) else {
            return if self.is_offloaded() { self.device_global(name) } else { Ok(None) };
        };
        let (region, line) = (self.region(name)?, line_at(self.modules, site).map_or(0, |at| at.line));
        let Meaning::Outer { is_in_region } =
            version.meaning(name, self.symbol_at(site.point), line, region.as_deref())?
        else {
            return Err(no_location(name, "Only mapped variables have one."));
        };
        let item = |name: &str| {
            let region = region.as_ref()?;
            Some(self.item_value(region, region.items.iter().find(|item| item.name == name)?))
        };
        if is_in_region {
            if let Some(value) = item(name) {
                return value.map(Some);
            }
            if let Some(Ok(this)) = item("this")
                && let TypeKind::Pointer { target, .. } = this.ty.resolved()
                && let address = if self.thread.is_some() { this.target_address(self)? } else { 0 }
                && let Some(member) = Value::at(target.clone(), address).member_named(name, self)?
            {
                return Ok(Some(member));
            }
        }
        if let Some(value) = self.device_global(name)?.map(Ok).or_else(|| item(name)) {
            return value.map(Some);
        }
        let enumerator = version.globals()?.enumerator(name);
        enumerator.map(|(ty, value)| Value::from_number(ty.clone(), Number::Signed(value))).transpose()
    }

    /// Those of the region's variables that have a value.
    pub fn mapped_variables(&self) -> Vec<(String, Value)> {
        let Ok(Some(region)) = self.region("") else { return Vec::new() };
        let value = |item: &Item| Some((item.name.clone(), self.item_value(&region, item).ok()?));
        region.items.iter().filter_map(value).collect()
    }

    /// The same, if the code here is the region's own, and none that a local hides.
    pub fn mapped_locals(&self) -> Vec<(String, Value)> {
        let (mut variables, region) = (self.mapped_variables(), self.region("").ok().flatten());
        let is_own = self.host_version().zip(self.site).zip(region);
        let is_own = is_own
            .is_some_and(|((version, site), region)| version.is_part(self.symbol_at(site.point), &region));
        variables.retain(|(name, _)| is_own && self.offloaded(name).is_ok());
        variables
            .into_iter()
            .map(|(name, value)| self.mapped_part(&name, &value).unwrap_or((name, value)))
            .collect()
    }

    /// The address and size of the mapped item that starts at an address, or that a stray one belongs to.
    fn item_near(&self, address: u64) -> Option<(u64, u64)> {
        let miss = |address| self.thread?.0.read(Address(address), &mut [0]).err();
        let object = miss(address).or_else(|| miss(address.wrapping_sub(1)))?.object?;
        Some((object.base.0, object.size))
    }

    /// An array whose length is known only at run time gets that of its mapping.
    fn object_at(&self, ty: Type, address: u64) -> Value {
        match (ty.resolved(), self.item_near(address)) {
            (TypeKind::Array { element, count: 0, .. }, Some((start, size))) if start == address => {
                Value::at(element.array(size.checked_div(element.size()).unwrap_or(0)), address)
            }
            _ => Value::at(ty, address),
        }
    }

    /// The section that is mapped of an array which isn't whole, with its name in a clause.
    pub(super) fn mapped_part(&self, name: &str, array: &Value) -> Option<(String, Value)> {
        let (TypeKind::Array { element, count, .. }, address) = (array.ty.resolved(), array.address()?)
        else {
            return None;
        };
        let (start, size) = self.item_near(address)?;
        let (first, length) =
            (start.checked_sub(address)?.checked_div(element.size())?, size / element.size());
        let is_part = *count == 0 || (first < *count && length < *count);
        is_part.then(|| (format!("{name}[{first}:{length}]"), Value::at(element.array(length), start)))
    }
}
