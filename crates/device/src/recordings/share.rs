//! Finds the launches before a shard's share that nothing in the share can race with.

use std::collections::HashSet;

use recording::request::Work;
use recording::{Entry, Process, Recording, Request};

/// The number of the last such launch, in the whole recording. All before it are such too.
pub fn settled_before(recording: &Recording, process: &Process, first: u64) -> u64 {
    let (mut launches, mut settled) = (process.launches.start, process.launches.start);
    // By context and queue: those that have been used, and those with launches that nobody has waited for.
    let (mut used, mut busy, mut host_takes_part) = (HashSet::new(), HashSet::new(), false);
    let mut entries = recording.entries(process);
    while let Ok(Some(entry)) = entries.next_entry() {
        let Entry::Request { context, request, .. } = entry else { continue };
        match request {
            Request::Launch(launch) => {
                launches += 1;
                used.insert((context, launch.queue.id));
                busy.insert((context, launch.queue.id));
            }
            Request::Copy { transfer, .. } | Request::Fill { transfer, .. } => {
                used.insert((context, transfer.queue.id));
            }
            Request::Access { queue, .. } | Request::FreeInOrder { queue, .. } => {
                used.insert((context, queue.id));
            }
            Request::HostAccess { .. } | Request::Release { .. } => host_takes_part = true,
            Request::Finish(Work::Context) => busy.retain(|&(own, _)| own != context),
            Request::Finish(Work::Queue(queue)) => _ = busy.remove(&(context, queue.id)),
            _ => {}
        }
        if launches < first && busy.is_empty() {
            settled = launches;
        } else if launches >= first && (used.len() > 1 || host_takes_part) {
            return settled;
        }
    }
    if used.len() > 1 || host_takes_part { settled } else { first.saturating_sub(1) }
}
