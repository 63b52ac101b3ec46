//! The check for values that were never set. `values` has the rule.

pub mod locals;
pub mod propagate;
pub mod set_bytes;
pub mod shared;
pub mod taint;
pub mod values;
