//! Instructions as text, the way that `llvm-objdump` has them.

mod immediates;
mod memory;
mod operands;
mod vector;

use std::fmt;

use crate::{Encoding, Instruction};

/// A mnemonic, then operands between commas, then modifiers between spaces.
#[derive(Default)]
struct Line {
    mnemonic: String,
    operands: Vec<String>,
    modifiers: Vec<String>,
}

impl Line {
    fn flag(&mut self, is_set: bool, text: &str) {
        if is_set {
            self.modifiers.push(text.to_owned());
        }
    }

    /// A modifier that is left out when it is 0.
    fn number(&mut self, name: &str, value: impl Into<i64>) {
        let value = value.into();
        self.flag(value != 0, &format!("{name}:{value}"));
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use Encoding::*;
        let mut line = Line { mnemonic: self.mnemonic.to_owned(), ..Line::default() };
        match self.encoding {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => scalar(self, &mut line),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => vector::list(self, &mut line),
            Smem | Ds | Flat | Global | Scratch | Buffer | TypedBuffer => memory::list(self, &mut line),
        }
        f.write_str(&line.mnemonic)?;
        let operands = line.operands.join(", ");
        for text in [&operands].into_iter().chain(&line.modifiers).filter(|text| !text.is_empty()) {
            write!(f, " {text}")?;
        }
        self.dual.as_ref().map_or(Ok(()), |second| write!(f, " :: {second}"))
    }
}

fn scalar(instruction: &Instruction, line: &mut Line) {
    line.operands = operands::all(instruction);
    if let Some((style, after)) = instruction.row.immediate {
        let at = usize::from(instruction.destination.is_some()) + after;
        line.operands.insert(at, immediates::text(instruction, style));
    }
}
