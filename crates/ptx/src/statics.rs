//! Global and constant variables that are declared inside functions. They last as long as the module, so each
//! becomes one of its variables, under a name of its own.

use std::collections::HashMap;

use crate::{Initial, Linkage, Module, Name, Space, Statement, Variable};

impl Variable {
    /// The module's name for a variable of this kind that a statement of a function declares.
    pub fn static_name(&self, function: usize, statement: usize) -> Option<Name> {
        matches!(self.space, Space::Global | Space::Const).then(|| match self.linkage {
            Linkage::Extern => self.name.clone(),
            _ => smol_str::format_smolstr!("{}@{function}.{statement}", self.name),
        })
    }
}

impl Module {
    /// A body that doesn't parse gives its error when it is asked for.
    pub(crate) fn lift_statics(&mut self, function: usize) {
        let statements = self.body(function).ok().flatten().map_or(&[][..], |body| &body.statements);
        let (mut scopes, mut lifted) = (vec![HashMap::<&Name, Name>::new()], Vec::new());
        for (index, statement) in statements.iter().enumerate() {
            match statement {
                Statement::Open => scopes.push(HashMap::new()),
                Statement::Close => _ = scopes.pop(),
                Statement::Declare(variable) if let Some(name) = variable.static_name(function, index) => {
                    scopes.last_mut().map(|scope| scope.insert(&variable.name, name.clone()));
                    let mut variable = Variable { name, ..(**variable).clone() };
                    for initial in &mut variable.initializer {
                        if let Initial::Address(target) = initial
                            && let Some(name) =
                                scopes.iter().rev().find_map(|scope| scope.get(&target.symbol))
                        {
                            target.symbol = name.clone();
                        }
                    }
                    lifted.push(variable);
                }
                _ => {}
            }
        }
        for variable in lifted {
            let next = self.variables.len();
            if *self.deferred.variables.entry(variable.name.clone()).or_insert(next) == next {
                self.variables.push(variable);
            }
        }
    }
}
