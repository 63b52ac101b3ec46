//! A function's PTX names, for a debugger.

use std::ops::Range;

use debuginfo::DebugInfo;
use ir::tables::SharedKey;
use ir::{Address, Slot, Slots};
use ptx::{Name, Type};
use rustc_hash::FxHashMap;

/// A function's PTX names, for a debugger.
#[derive(Default)]
pub struct Names {
    pub registers: FxHashMap<Name, (Slots, Type)>,
    /// With the statements that see each.
    pub variables: Vec<(Name, Range<u32>, VariableLocation)>,
    /// The local objects whose address is taken, by their offset in the frame.
    pub locals: FxHashMap<u32, u16>,
}

impl Names {
    /// The slots of the registers that never hold one of the function's variables.
    pub fn anonymous(&self, info: &DebugInfo, function: usize) -> Vec<Slot> {
        let function = info.function(function).ok().flatten();
        let holders = function.map(debuginfo::Function::variable_registers).unwrap_or_default();
        let others = self.registers.iter().filter(|(name, _)| !holders.contains(*name));
        others.flat_map(|(_, (slots, _))| slots).copied().collect()
    }
}

#[derive(Debug, Clone, Copy)]
pub enum VariableLocation {
    /// This byte of the frame.
    Frame(u32),
    Fixed(Address),
    Shared(SharedKey),
}
