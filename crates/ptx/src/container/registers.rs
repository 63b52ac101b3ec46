//! How many registers ptxas has given each kernel, from the attributes that it writes beside the machine code.

use std::collections::BTreeMap;

use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};

use super::fatbin::{self, field};
use super::{Capability, Search, cubin, host};

/// An attribute is a byte for its form, one for its kind, and two for its value, or in this form for its size.
const SIZED: u8 = 4;
/// `EIATTR_REGCOUNT`, which has a function's symbol and the count.
const REGISTER_COUNT: u8 = 0x2f;

#[derive(Debug, Default)]
pub struct Registers {
    /// By symbol.
    pub counts: BTreeMap<String, u32>,
    /// The `--maxrregcount` that its PTX is to be compiled with.
    pub limit: Option<u32>,
}

/// What a cubin or fatbins say, in the machine code that suits the device best. Anything else says nothing.
pub fn registers(bytes: &[u8], device: Capability) -> Registers {
    let mut registers = Registers::default();
    if cubin::is_cubin(bytes) {
        registers.add_cubin(bytes);
    } else if fatbin::is_fatbin(bytes) {
        Search::new("", device).count_registers(bytes, &mut registers);
    }
    registers
}

impl Registers {
    pub(super) fn add_cubin(&mut self, bytes: &[u8]) -> Option<()> {
        let file = host::parse_elf(bytes, "cubin").ok()?;
        let mut rest = file.section_by_name(".nv.info")?.data().ok()?;
        while let Some(header @ &[form, kind, ..]) = rest.split_off(..4) {
            let value = rest.split_off(..if form == SIZED { field(header, 2, 2)? } else { 0 })?;
            if (form, kind) == (SIZED, REGISTER_COUNT) {
                let symbol = file.symbol_by_index(SymbolIndex(field(value, 0, 4)?)).ok()?;
                self.counts.insert(symbol.name().ok()?.to_owned(), field(value, 4, 4)? as u32);
            }
        }
        Some(())
    }
}
