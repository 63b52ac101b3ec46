//! Lines and inlined calls by address, for machine code. PTX has them among its statements instead.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gimli::{AttributeValue, LittleEndian};

use crate::Error;
use crate::module::{Position, Sections};

type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;
type Unit<'a> = gimli::Unit<Slice<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// How many `DW_AT_abstract_origin` and `DW_AT_specification` links are followed to a name.
const MAX_ORIGINS: usize = 8;

/// Empty for code that was built without `-g`.
#[derive(Default)]
pub struct LineTable {
    /// By the numbers that positions have, which here are one series for all units.
    pub files: BTreeMap<u32, String>,
    /// In order of address.
    rows: Vec<Row>,
    /// For each function, by its address. A caller comes before what was inlined into it.
    calls: HashMap<u64, Vec<Call>>,
}

/// It holds from its address up to the next row's.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub address: u64,
    /// `None` where a sequence has ended.
    pub position: Option<Position>,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

pub(crate) struct Call {
    /// Among the function's calls.
    pub caller: Option<usize>,
    pub symbol: String,
    pub at: Position,
    pub addresses: Vec<Range<u64>>,
}

/// Numbers the files that something refers to. A unit lists every header that declares anything.
struct Files<'u, 'a> {
    dwarf: &'u Dwarf<'a>,
    unit: &'u Unit<'a>,
    in_unit: HashMap<u64, u32>,
    by_path: &'u mut HashMap<String, u32>,
}

impl Files<'_, '_> {
    fn position(&mut self, [file, line, column]: [u64; 3]) -> Position {
        if !self.in_unit.contains_key(&file) {
            let next = self.by_path.len() as u32 + 1;
            let number = self.path(file).map_or(0, |path| *self.by_path.entry(path).or_insert(next));
            self.in_unit.insert(file, number);
        }
        let [line, column] = [line, column].map(|number| number.try_into().unwrap_or(0));
        Position { file: self.in_unit[&file], line, column }
    }

    fn path(&self, file: u64) -> Option<String> {
        let header = self.unit.line_program.as_ref()?.header();
        let file = header.file(file)?;
        let text = |value| self.dwarf.attr_string(self.unit, value).ok();
        let parts = [self.unit.comp_dir, file.directory(header).and_then(text), text(file.path_name())];
        let parts = parts.into_iter().flatten().map(|part| part.to_string_lossy().into_owned());
        // Collecting the components drops each `./`.
        let path: std::path::PathBuf = std::path::PathBuf::from_iter(parts).components().collect();
        path.into_os_string().into_string().ok()
    }
}

impl LineTable {
    pub fn read(sections: &dyn Sections) -> Result<LineTable, Error> {
        let load =
            |id: gimli::SectionId| Ok::<_, Error>(Slice::new(sections.section(id.name()), LittleEndian));
        let (dwarf, mut units) = (Dwarf::load(load)?, Vec::new());
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            units.push(dwarf.unit(header)?);
        }
        let (mut table, mut by_path) = (LineTable::default(), HashMap::new());
        for unit in &units {
            let files = &mut Files { dwarf: &dwarf, unit, in_unit: HashMap::new(), by_path: &mut by_path };
            table.read_rows(files)?;
            table.read_calls(files, &units)?;
        }
        // One sequence may start where another ends.
        table.rows.sort_by_key(|row| (row.address, row.position.is_some()));
        table.files = by_path.into_iter().map(|(path, number)| (number, path)).collect();
        Ok(table)
    }

    fn read_rows(&mut self, files: &mut Files) -> Result<(), Error> {
        let Some(mut rows) = files.unit.line_program.clone().map(|program| program.rows()) else {
            return Ok(());
        };
        let mut start = self.rows.len();
        while let Some((_, row)) = rows.next_row()? {
            let column = if let gimli::ColumnType::Column(column) = row.column() { column.get() } else { 0 };
            let place = [row.file_index(), row.line().map_or(0, u64::from), column];
            self.rows.push(Row {
                address: row.address(),
                position: (!row.end_sequence()).then(|| files.position(place)),
                is_statement: row.is_stmt(),
                ends_prologue: row.prologue_end(),
            });
            if row.end_sequence() {
                // The linker has dropped a function whose lines start at 0.
                if self.rows[start].address == 0 {
                    self.rows.truncate(start);
                }
                start = self.rows.len();
            }
        }
        Ok(())
    }

    fn read_calls(&mut self, files: &mut Files, units: &[Unit]) -> Result<(), Error> {
        let (dwarf, unit) = (files.dwarf, files.unit);
        // The functions and calls around the current entry: each one's depth, function and index.
        let mut open: Vec<(isize, u64, Option<usize>)> = Vec::new();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            open.truncate(open.partition_point(|&(depth, ..)| depth < entry.depth()));
            match (entry.tag(), open.last()) {
                (gimli::DW_TAG_subprogram, _) if let Some(start) = entry.attr_value(gimli::DW_AT_low_pc) => {
                    open.extend(dwarf.attr_address(unit, start)?.map(|start| (entry.depth(), start, None)));
                }
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, function, caller))) => {
                    let (mut ranges, mut addresses) = (dwarf.die_ranges(unit, entry)?, Vec::new());
                    while let Some(range) = ranges.next()? {
                        addresses.push(range.begin..range.end);
                    }
                    let place = [gimli::DW_AT_call_file, gimli::DW_AT_call_line, gimli::DW_AT_call_column]
                        .map(|name| {
                            entry.attr(name).and_then(|it| it.raw_value().udata_value()).unwrap_or(0)
                        });
                    let symbol = symbol(dwarf, units, unit, entry.clone()).unwrap_or_else(|| "??".to_owned());
                    let calls = self.calls.entry(function).or_default();
                    open.push((entry.depth(), function, Some(calls.len())));
                    calls.push(Call { caller, symbol, at: files.position(place), addresses });
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn row_at(&self, address: u64) -> Option<Row> {
        self.rows[..self.rows.partition_point(|row| row.address <= address)].last().copied()
    }

    /// The first of the rows that start at this address.
    pub(crate) fn first_row_at(&self, address: u64) -> Option<Row> {
        let rest = &self.rows[self.rows.partition_point(|row| row.address < address)..];
        rest.iter().take_while(|row| row.address == address).find(|row| row.position.is_some()).copied()
    }

    pub(crate) fn calls_in(&self, function: u64) -> &[Call] {
        self.calls.get(&function).map_or(&[], Vec::as_slice)
    }
}

/// The mangled name of what an entry is an instance of, or else its plain one.
fn symbol<'u, 'a>(
    dwarf: &Dwarf<'a>,
    units: &'u [Unit<'a>],
    mut unit: &'u Unit<'a>,
    mut entry: Entry<'a>,
) -> Option<String> {
    let mut plain = None;
    for _ in 0..MAX_ORIGINS {
        let text = |name| {
            Some(dwarf.attr_string(unit, entry.attr_value(name)?).ok()?.to_string_lossy().into_owned())
        };
        if let Some(mangled) = text(gimli::DW_AT_linkage_name) {
            return Some(mangled);
        }
        plain = plain.or_else(|| text(gimli::DW_AT_name));
        let offset = match entry
            .attr_value(gimli::DW_AT_abstract_origin)
            .or(entry.attr_value(gimli::DW_AT_specification))
        {
            Some(AttributeValue::UnitRef(offset)) => offset,
            Some(AttributeValue::DebugInfoRef(offset)) => {
                unit = units[..units.partition_point(|unit| unit.header.offset().0 <= offset.0)].last()?;
                offset.to_unit_offset(&unit.header)?
            }
            _ => break,
        };
        entry = unit.entry(offset).ok()?;
    }
    plain
}
