//! The launches that options have left unchecked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::printable;

const MOST_NAMED: usize = 5;

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct Count {
    launches: u64,
    unchecked: u64,
}

/// By each kernel's symbol.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Unchecked(BTreeMap<String, Count>);

impl Unchecked {
    pub fn count(&mut self, symbol: &str, is_checked: bool) {
        self.add(symbol.to_owned(), Count { launches: 1, unchecked: (!is_checked).into() });
    }

    pub fn merge(&mut self, other: Unchecked) {
        other.0.into_iter().for_each(|(symbol, count)| self.add(symbol, count));
    }

    fn add(&mut self, symbol: String, more: Count) {
        self.0.entry(symbol).or_default().add(more);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if all were checked.
    pub fn summary(&self) -> Option<String> {
        let mut total = Count::default();
        self.0.values().for_each(|&count| total.add(count));
        let mut kernels = Vec::from_iter(self.0.iter().filter(|(_, count)| count.unchecked > 0));
        kernels.sort_by_key(|(_, count)| std::cmp::Reverse(count.unchecked));
        let mut text = format!("{} of {} launches went unchecked", total.unchecked, total.launches);
        for (symbol, Count { launches, unchecked }) in kernels.iter().take(MOST_NAMED) {
            let name = printable(&check::abbreviate(&debuginfo::demangle(symbol)));
            text += &format!("\n  {unchecked} of {launches} of {name}");
        }
        if kernels.len() > MOST_NAMED {
            text += &format!("\n  and some of {} other kernels'", kernels.len() - MOST_NAMED);
        }
        (total.unchecked > 0).then_some(text)
    }
}

impl Count {
    fn add(&mut self, more: Count) {
        self.launches = self.launches.saturating_add(more.launches);
        self.unchecked = self.unchecked.saturating_add(more.unchecked);
    }
}
