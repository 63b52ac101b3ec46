//! Control flow between a function's statements.

use std::collections::HashMap;

use ptx::{Body, Instruction, Name, Operand, Statement};

pub(crate) struct Flow<'a> {
    pub statements: &'a [Statement],
    /// Inline assembly may use a label again in each of its `{ }` blocks.
    labels: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Flow<'a> {
    pub fn new(body: &'a Body) -> Flow<'a> {
        let mut labels = HashMap::<_, Vec<_>>::new();
        for (index, statement) in body.statements.iter().enumerate() {
            if let Statement::Label(name) | Statement::BranchTargets { name, .. } = statement {
                labels.entry(name.as_str()).or_default().push(index);
            }
        }
        Flow { statements: &body.statements, labels }
    }

    /// The statement that defines the label, nearest to `from`.
    pub fn label(&self, name: &str, from: usize) -> Option<usize> {
        self.labels.get(name)?.iter().copied().min_by_key(|index| index.abs_diff(from))
    }

    pub fn instruction(&self, index: usize) -> Option<&'a Instruction> {
        match self.statements.get(index)? {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }

    pub fn falls_through(&self, index: usize) -> bool {
        self.instruction(index).is_none_or(|instruction| instruction.guard.is_some() || !is_jump(instruction))
    }

    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let next = Some(index + 1).filter(|&next| next < self.statements.len() && self.falls_through(index));
        self.targets(index).iter().filter_map(move |name| self.label(name, index)).chain(next)
    }

    fn targets(&self, index: usize) -> &'a [Name] {
        let Some(instruction) = self.instruction(index) else { return &[] };
        match (mnemonic(instruction), instruction.operands.last()) {
            ("bra", Some(Operand::Name(label))) => std::slice::from_ref(label),
            ("brx", Some(Operand::Name(table))) => {
                match self.label(table, index).map(|at| &self.statements[at]) {
                    Some(Statement::BranchTargets { targets, .. }) => targets,
                    _ => &[],
                }
            }
            _ => &[],
        }
    }
}

/// The opcode without its modifiers.
pub fn mnemonic(instruction: &Instruction) -> &str {
    instruction.opcode.split('.').next().unwrap_or_default()
}

pub(crate) fn is_jump(instruction: &Instruction) -> bool {
    matches!(mnemonic(instruction), "bra" | "brx" | "ret" | "exit" | "trap")
}

/// The registers that the instruction writes.
pub(crate) fn destinations(instruction: &Instruction) -> impl Iterator<Item = &Name> {
    let only_reads = match mnemonic(instruction) {
        "bar" | "barrier" => !instruction.opcode.contains(".red"),
        mnemonic => matches!(mnemonic, "bra" | "brx" | "nanosleep" | "stackrestore"),
    };
    let operands = match instruction.operands.first().filter(|_| !only_reads) {
        Some(Operand::Vector(parts) | Operand::List(parts)) => &parts[..],
        Some(Operand::Pair(parts)) => &parts[..],
        Some(operand) => std::slice::from_ref(operand),
        None => &[],
    };
    operands.iter().filter_map(|operand| match operand {
        Operand::Name(name) => Some(name),
        _ => None,
    })
}

/// The destination and source of an unconditional `mov` between names.
pub(crate) fn as_copy(instruction: &Instruction) -> Option<(&Name, &Name)> {
    match &instruction.operands[..] {
        [Operand::Name(to), Operand::Name(from)]
            if mnemonic(instruction) == "mov" && instruction.guard.is_none() =>
        {
            Some((to, from))
        }
        _ => None,
    }
}
