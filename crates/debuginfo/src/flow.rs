//! Control flow between a function's statements.

use std::collections::HashMap;

use crate::module::{Action, Body, Instruction, Name, Statement};

pub(crate) struct Flow<'a> {
    pub body: Body<'a>,
    pub statements: Vec<Statement<'a>>,
    /// Inline assembly may use a label again in each of its `{ }` blocks.
    labels: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Flow<'a> {
    pub fn new(body: Body<'a>) -> Flow<'a> {
        let (statements, mut labels) = (Vec::from_iter(body.statements()), HashMap::<_, Vec<_>>::new());
        for (index, &statement) in statements.iter().enumerate() {
            if let Statement::Label(name) | Statement::JumpTable(name, _) = statement {
                labels.entry(name.as_str()).or_default().push(index);
            }
        }
        Flow { body, statements, labels }
    }

    /// The statement that defines the label, nearest to `from`.
    pub fn label(&self, name: &str, from: usize) -> Option<usize> {
        if let Some(address) = name.strip_prefix("0x") {
            return self.at_address(u64::from_str_radix(address, 16).ok()?);
        }
        self.labels.get(name)?.iter().copied().min_by_key(|index| index.abs_diff(from))
    }

    /// The instruction of machine code that starts there.
    fn at_address(&self, address: u64) -> Option<usize> {
        let address_of = |statement: &Statement| match statement {
            Statement::Instruction(instruction) => u64::from(instruction.line),
            _ => 0,
        };
        self.statements.binary_search_by_key(&address, address_of).ok()
    }

    pub fn instruction(&self, index: usize) -> Option<Instruction<'a>> {
        match *self.statements.get(index)? {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }

    pub fn falls_through(&self, index: usize) -> bool {
        self.instruction(index).is_none_or(|instruction| instruction.is_guarded || !instruction.is_jump())
    }

    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let next = Some(index + 1).filter(|&next| next < self.statements.len() && self.falls_through(index));
        self.targets(index).iter().filter_map(move |name| self.label(name, index)).chain(next)
    }

    pub fn targets(&self, index: usize) -> &'a [Name] {
        match self.instruction(index).map(|instruction| instruction.action) {
            Some(Action::Jump(label)) => std::slice::from_ref(label),
            Some(Action::IndirectJump(table)) => match self.label(table, index).map(|at| self.statements[at])
            {
                Some(Statement::JumpTable(_, targets)) => targets,
                _ => &[],
            },
            _ => &[],
        }
    }

    /// The registers that the statement writes.
    pub fn destinations(&self, index: usize) -> Vec<&'a Name> {
        self.body.module.destinations(self.body.function, index)
    }

    /// The statements that write a register.
    pub fn writes(&self, register: &Name) -> impl Iterator<Item = usize> {
        (0..self.statements.len()).filter(move |&index| self.destinations(index).contains(&register))
    }

    /// What the statement does, unless it has a guard.
    pub fn sure_action(&self, index: usize) -> Option<Action<'a>> {
        self.instruction(index).filter(|instruction| !instruction.is_guarded).map(|it| it.action)
    }
}
