//! The values that a user has kept: `$1`, `$2` and so on, and convenience variables such as `$n`.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use debuginfo::TypeKind;

use crate::value::Origin;
use crate::{ExpressionError, Result, Value};

#[derive(Debug, Clone, Copy)]
pub(crate) enum HistoryIndex {
    /// `$3`
    Absolute(usize),
    /// `$` is 0 back, `$$` is 1 and `$$4` is 4.
    Back(usize),
}

#[derive(Default)]
pub(crate) struct History {
    values: Vec<Value>,
    named: Mutex<HashMap<String, Value>>,
}

impl History {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn push(&mut self, value: Value) {
        self.values.push(value.with_origin(Origin::Frozen));
    }

    pub fn recall(&self, index: HistoryIndex) -> Result<Value> {
        let (position, problem) = match index {
            HistoryIndex::Absolute(number) => (number.checked_sub(1), ExpressionError::BeyondHistory(number)),
            HistoryIndex::Back(_) if self.values.is_empty() => (None, ExpressionError::EmptyHistory),
            HistoryIndex::Back(count) => {
                ((self.values.len() - 1).checked_sub(count), ExpressionError::BeforeHistory(count))
            }
        };
        position.and_then(|position| self.values.get(position)).cloned().ok_or(problem.into())
    }

    fn named(&self) -> MutexGuard<'_, HashMap<String, Value>> {
        self.named.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As in GDB, one that was never set is `void`.
    pub fn get(&self, name: &str) -> Value {
        let value = self.named().get(name).cloned();
        value
            .unwrap_or_else(|| Value::from_bytes(TypeKind::Void.into(), &[0]))
            .with_origin(Origin::Convenience(name.to_owned()))
    }

    pub fn set(&self, name: String, value: Value) {
        self.named().insert(name, value.with_origin(Origin::Nowhere));
    }
}
