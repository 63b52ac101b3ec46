//! Which of the calls that returned an error are findings. Those that only follow from another finding are not.

use std::collections::{BTreeMap, HashSet};

use check::{Finding, Host};
use protocol::FailureId;

use crate::answer::Caller;
use crate::client::Client;
use crate::health::Health;

/// Calls from one site that ran out of memory, and that the program has yet to learn of.
pub struct Unread {
    pub caller: Caller,
    pub error: String,
    /// Those of the first.
    pub arguments: String,
    pub count: u64,
}

#[derive(Default)]
pub struct FailedCalls {
    /// The sites of calls whose error has a finding already.
    explained: HashSet<u64>,
    unread: BTreeMap<(FailureId, Option<u64>), Unread>,
}

impl FailedCalls {
    /// This call has a finding, so the error that it returns needs none.
    pub fn explain(&mut self, site: Option<u64>) {
        self.explained.extend(site);
    }

    pub fn judge(
        &mut self,
        site: u64,
        (error, arguments): (&str, &str),
        client: &Client,
        health: &Health,
    ) -> Option<Finding> {
        // libgomp's plugin learns from this error that it is in a callback.
        let is_libgomps = || client.call_site(site).first().is_some_and(|it| it.file.contains("libgomp"));
        if error.starts_with("CUDA_ERROR_NOT_PERMITTED") && is_libgomps() {
            return None;
        }
        // After a kernel's fault every call fails, but not for want of memory.
        let is_its_own = !health.has_failed_context()
            || ["cudaErrorMemoryAllocation", "hipErrorOutOfMemory"].iter().any(|it| error.starts_with(it));
        let is_finding = !self.explained.remove(&site) && is_its_own;
        is_finding.then(|| Finding::from_api_error(client.call(site), error, arguments, client))
    }

    pub fn hold(&mut self, caller: Caller, id: FailureId, error: String, arguments: String) {
        self.unread
            .entry((id, caller.site))
            .or_insert(Unread { caller, error, arguments, count: 0 })
            .count += 1;
    }

    pub fn excuse(&mut self, id: FailureId) {
        self.unread.extract_if((id, None)..=(id, Some(u64::MAX)), |_, _| true).for_each(drop);
    }

    pub fn take_unread(&mut self) -> impl Iterator<Item = Unread> + use<> {
        std::mem::take(&mut self.unread).into_values()
    }
}
