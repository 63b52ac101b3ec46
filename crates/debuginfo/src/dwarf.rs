//! The entries of `.debug_info`, by their offset in the section.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag, LittleEndian, UnitOffset};

use crate::machine_code::{self, Bases};
use crate::module::{Body, Module, Name, Sections, Statement};
use crate::{AddressSpace, Error};

pub(crate) type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

/// How many `DW_AT_abstract_origin` and `DW_AT_specification` links are followed. Compilers need two.
const MAX_ORIGINS: usize = 8;

pub(crate) struct Dwarf {
    source: Source,
    units: Vec<Unit>,
    pub is_for_machine_code: bool,
    /// `-gline-tables-only` leaves functions and inlined calls.
    has_variables: bool,
    /// Each function's entry, by the label at its start, which in machine code is its address.
    subprograms: HashMap<Name, usize>,
    /// The entries of host functions that have code, or that were inlined.
    pub bodies: Vec<usize>,
    /// The variables outside any function.
    pub globals: Vec<usize>,
    /// The entries that can give a type a name.
    pub named_types: Vec<usize>,
    /// The first unit's.
    pub language: Option<gimli::DwLang>,
}

enum Source {
    Module(Arc<dyn Module>),
    Host(Arc<dyn Sections>),
}

struct Unit {
    offset: usize,
    abbreviations: gimli::Abbreviations,
    language: Option<gimli::DwLang>,
    bases: Bases,
}

#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub dwarf: &'a Arc<Dwarf>,
    unit: &'a Unit,
    pub header: gimli::UnitHeader<Slice<'a>>,
    pub raw: gimli::DebuggingInformationEntry<Slice<'a>>,
}

impl Dwarf {
    pub fn read(module: &Arc<dyn Module>) -> Result<Dwarf, Error> {
        Dwarf::indexed(Source::Module(module.clone()), module.sections()?)
    }

    pub fn of_host(sections: HashMap<String, Vec<u8>>) -> Result<Dwarf, Error> {
        let sections = Arc::new(sections);
        Dwarf::indexed(Source::Host(sections.clone()), &*sections)
    }

    /// Makes one pass, which decodes only the attributes of functions.
    fn indexed(source: Source, sections: &dyn Sections) -> Result<Dwarf, Error> {
        let abbrev = gimli::DebugAbbrev::new(sections.section(".debug_abbrev"), LittleEndian);
        let is_for_machine_code = matches!(&source, Source::Module(module) if module.line_table().is_some());
        let mut dwarf = Dwarf {
            source,
            is_for_machine_code,
            has_variables: !is_for_machine_code,
            bodies: Vec::new(),
            units: Vec::new(),
            subprograms: HashMap::new(),
            globals: Vec::new(),
            named_types: Vec::new(),
            language: None,
        };
        let mut headers = gimli::DebugInfo::new(sections.section(".debug_info"), LittleEndian).units();
        while let Some(header) = headers.next()? {
            let abbreviations = header.abbreviations(&abbrev)?;
            let mut unit =
                Unit { offset: header.offset().0, abbreviations, language: None, bases: Bases::default() };
            let root = header.entry(&unit.abbreviations, header.root_offset())?;
            unit.bases = Bases::of(&root);
            let start = root.attr_value(gimli::DW_AT_low_pc);
            unit.bases.start =
                start.and_then(|it| unit.bases.address(sections.section(".debug_addr"), it)).unwrap_or(0);
            // Numba says that its code is C++.
            if let Some(AttributeValue::String(producer)) = root.attr_value(gimli::DW_AT_producer)
                && producer.ends_with(b"(Numba)")
            {
                dwarf.language.get_or_insert(gimli::DW_LANG_Python);
            }
            if let Some(AttributeValue::Language(language)) = root.attr_value(gimli::DW_AT_language) {
                dwarf.language.get_or_insert(language);
                unit.language = Some(language);
            }
            dwarf.index(&header, &unit, sections)?;
            dwarf.units.push(unit);
        }
        Ok(dwarf)
    }

    fn index(
        &mut self,
        header: &gimli::UnitHeader<Slice>,
        unit: &Unit,
        sections: &dyn Sections,
    ) -> Result<(), Error> {
        let mut entries = header.entries_raw(&unit.abbreviations, None)?;
        let mut function_depth = None;
        while !entries.is_empty() {
            let (offset, depth) = (unit.offset + entries.next_offset().0, entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            function_depth = function_depth.filter(|&outer| outer < depth);
            self.has_variables |=
                matches!(abbreviation.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
            match abbreviation.tag() {
                gimli::DW_TAG_subprogram => {
                    function_depth.get_or_insert(depth);
                    for &specification in abbreviation.attributes() {
                        let attribute = entries.read_attribute(specification)?;
                        if matches!(self.source, Source::Host(_))
                            && matches!(
                                attribute.name(),
                                gimli::DW_AT_low_pc | gimli::DW_AT_ranges | gimli::DW_AT_inline
                            )
                        {
                            self.bodies.push(offset);
                        } else if attribute.name() == gimli::DW_AT_low_pc && self.is_for_machine_code {
                            let start =
                                unit.bases.address(sections.section(".debug_addr"), attribute.value());
                            self.subprograms
                                .extend(start.map(|start| (format!("{start:#x}").into(), offset)));
                        } else if attribute.name() == gimli::DW_AT_low_pc
                            && let AttributeValue::Addr(address) = attribute.raw_value()
                            && let Some((label, _)) = sections.symbol(address)
                        {
                            self.subprograms.insert(label.clone(), offset);
                        }
                    }
                    continue;
                }
                gimli::DW_TAG_variable if function_depth.is_none() => self.globals.push(offset),
                gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                | gimli::DW_TAG_typedef => self.named_types.push(offset),
                _ => {}
            }
            entries.skip_attributes(abbreviation.attributes())?;
        }
        Ok(())
    }

    pub fn sections(&self) -> Result<&dyn Sections, Error> {
        match &self.source {
            Source::Module(module) => module.sections(),
            Source::Host(sections) => Ok(&**sections),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty() || !self.has_variables
    }

    /// The entry that describes this body.
    pub fn subprogram<'a>(self: &'a Arc<Self>, body: Body) -> Result<Option<Entry<'a>>, Error> {
        let offset = match body.instruction(0).filter(|_| self.is_for_machine_code) {
            Some(first) => {
                self.subprograms.get(&*format!("{:#x}", first.line)).filter(|_| self.has_variables)
            }
            None => body.statements().find_map(|statement| match statement {
                Statement::Label(label) => self.subprograms.get(label),
                _ => None,
            }),
        };
        offset.map(|&offset| self.entry(offset)).transpose()
    }

    pub fn entry<'a>(self: &'a Arc<Self>, offset: usize) -> Result<Entry<'a>, Error> {
        let before = self.units.partition_point(|unit| unit.offset <= offset);
        let unit =
            self.units[..before].last().ok_or_else(|| Error::malformed("a reference outside any unit"))?;
        let header = gimli::DebugInfo::new(self.sections()?.section(".debug_info"), LittleEndian)
            .header_from_offset(gimli::DebugInfoOffset(unit.offset))?;
        let raw = header.entry(&unit.abbreviations, UnitOffset(offset - unit.offset))?;
        Ok(Entry { dwarf: self, unit, header, raw })
    }
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn offset(&self) -> usize {
        self.unit.offset + self.raw.offset().0
    }

    pub fn encoding(&self) -> gimli::Encoding {
        self.header.encoding()
    }

    pub fn bases(&self) -> Bases {
        self.unit.bases
    }

    pub fn address_space(&self) -> AddressSpace {
        let class = self.number(gimli::DW_AT_address_class);
        if self.dwarf.is_for_machine_code {
            machine_code::address_space(class)
        } else {
            AddressSpace::of(class)
        }
    }

    pub fn is_fortran(&self) -> bool {
        use gimli::{
            DW_LANG_Fortran03, DW_LANG_Fortran08, DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95,
        };
        let dialects =
            [DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03, DW_LANG_Fortran08];
        self.unit.language.is_some_and(|language| dialects.contains(&language))
    }

    /// Everything below this entry in preorder, with its depth: 1 for a child.
    pub fn descendants(&self) -> Result<Vec<(usize, Entry<'a>)>, Error> {
        let mut cursor = self.header.entries_at_offset(&self.unit.abbreviations, self.raw.offset())?;
        cursor.next_dfs()?;
        let mut found = Vec::new();
        while let Some(raw) = cursor.next_dfs()?.filter(|raw| raw.depth() > 0) {
            let entry = Entry { dwarf: self.dwarf, unit: self.unit, header: self.header, raw: raw.clone() };
            found.push((raw.depth().unsigned_abs(), entry));
        }
        Ok(found)
    }

    pub fn children(&self) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>, Error> {
        Ok(self.descendants()?.into_iter().filter(|(depth, _)| *depth == 1).map(|(_, entry)| entry))
    }

    pub fn attribute(&self, name: DwAt) -> Option<&gimli::Attribute<Slice<'a>>> {
        self.raw.attr(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.raw_value().udata_value()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        let strings = gimli::DebugStr::new(self.dwarf.sections().ok()?.section(".debug_str"), LittleEndian);
        let text = match self.attribute(name)?.value() {
            AttributeValue::DebugStrOffsetsIndex(index) => {
                strings.get_str(machine_code::string_offset(self, index)?).ok()
            }
            value => value.string_value(&strings),
        };
        Some(text?.to_string_lossy().into_owned())
    }

    /// The code label that an address attribute names.
    pub fn label(&self, name: DwAt) -> Option<Name> {
        let AttributeValue::Addr(address) = self.attribute(name)?.raw_value() else { return None };
        Some(self.dwarf.sections().ok()?.symbol(address)?.0.clone())
    }

    /// The offset of the entry that an attribute refers to.
    pub fn target(&self, name: DwAt) -> Result<Option<usize>, Error> {
        match self.attribute(name).map(gimli::Attribute::raw_value) {
            None => Ok(None),
            Some(AttributeValue::UnitRef(offset)) => Ok(Some(self.unit.offset.saturating_add(offset.0))),
            Some(AttributeValue::DebugInfoRef(offset)) => Ok(Some(offset.0)),
            Some(_) => Err(Error::malformed(format_args!("{name} is not a reference"))),
        }
    }

    /// The abstract instance or declaration that this entry completes.
    pub fn origin(&self) -> Result<Option<Entry<'a>>, Error> {
        let target = self.target(gimli::DW_AT_abstract_origin)?.or(self.target(gimli::DW_AT_specification)?);
        target.map(|offset| self.dwarf.entry(offset)).transpose()
    }

    /// The first answer that this entry or one of its origins gives.
    pub fn inherited<T>(&self, get: impl Fn(&Entry<'a>) -> Option<T>) -> Result<Option<T>, Error> {
        if let Some(found) = get(self) {
            return Ok(Some(found));
        }
        let mut next = self.origin()?;
        for _ in 0..MAX_ORIGINS {
            let Some(entry) = next else { return Ok(None) };
            if let Some(found) = get(&entry) {
                return Ok(Some(found));
            }
            next = entry.origin()?;
        }
        Err(Error::malformed("an entry is its own origin"))
    }

    pub fn name(&self) -> Result<Option<String>, Error> {
        // nvcc escapes no function's name, and a mangled one has to keep its lengths.
        let is_function = matches!(self.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine);
        let plain =
            |name: String| if is_function || name.starts_with("_Z") { name } else { crate::unescaped(&name) };
        Ok(self.inherited(|entry| entry.text(gimli::DW_AT_name))?.map(plain))
    }

    /// The mangled name if there is one, else the plain one.
    pub fn symbol(&self) -> Result<Option<String>, Error> {
        let linkage = self.inherited(|entry| {
            entry.text(gimli::DW_AT_linkage_name).or_else(|| entry.text(gimli::DW_AT_MIPS_linkage_name))
        })?;
        if linkage.is_some() { Ok(linkage) } else { self.inherited(|entry| entry.text(gimli::DW_AT_name)) }
    }

    /// The offset of the entry's type; `None` stands for `void`.
    pub fn type_offset(&self) -> Result<Option<usize>, Error> {
        self.inherited(|entry| entry.target(gimli::DW_AT_type).transpose())?.transpose()
    }
}
