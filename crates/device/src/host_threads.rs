//! What Linux says of a program's threads: whether any can still act while the device does nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// It runs only what a stream's turn gives it.
const CALLBACK_THREAD: &str = "cuda-callbacks";
const FUTEX: &str = if cfg!(target_arch = "x86_64") { "202" } else { "98" };
const FUTEX_WAITS: [u64; 2] = [0, 9];
const FUTEX_PRIVATE: u64 = 128;
const FUTEX_COMMAND: u64 = 127;
/// SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM and the real-time signals that programs may use.
const ASKING_SIGNALS: u64 = 1 | 1 << 1 | 1 << 9 | 1 << 11 | 1 << 13 | 1 << 14 | !0 << 33;

fn field(status: &str, name: &str) -> Option<String> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// Whether no other process has the memory at this address.
fn is_private(folder: &Path, address: u64) -> Option<bool> {
    fs::read_to_string(folder.join("maps")).ok()?.lines().find_map(|line| {
        let mut columns = line.split(['-', ' ']).map(|bound| u64::from_str_radix(bound, 16).ok());
        let is_here = (columns.next()??..columns.next()??).contains(&address);
        line.split(' ').nth(1).filter(|_| is_here).map(|rights| rights.ends_with('p'))
    })
}

/// Whether only another thread of its process can wake it, as from a lock, a condition or a join with no timeout.
fn sleeps_for_good(folder: &Path) -> Option<bool> {
    let call = fs::read_to_string(folder.join("syscall")).ok()?;
    let mut words = call.split_whitespace();
    words.next().filter(|&number| number == FUTEX)?;
    let arguments: Vec<u64> =
        words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let [address, operation, _, timeout] = *arguments.first_chunk()?;
    let is_endless = FUTEX_WAITS.contains(&(operation & FUTEX_COMMAND)) && timeout == 0;
    Some(is_endless && (operation & FUTEX_PRIVATE != 0 || is_private(folder, address)?))
}

/// How often each of the other threads has gone to sleep. `None` if one may wake by itself.
fn sleepers(pid: i32, waiting: &BTreeSet<i32>) -> Option<BTreeMap<i32, String>> {
    let folder = Path::new("/proc").join(pid.to_string()).join("task");
    let names = fs::read_dir(&folder).ok()?.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let (threads, mut counts) = (names.collect::<Option<BTreeSet<i32>>>()?, BTreeMap::new());
    for thread in &threads {
        let folder = folder.join(thread.to_string());
        let status = fs::read_to_string(folder.join("status")).ok()?;
        // The program may have a namespace of its own.
        let own_id = field(&status, "NSpid").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        if !waiting.contains(&own_id.unwrap_or(*thread))
            && field(&status, "Name")? != CALLBACK_THREAD
            && !field(&status, "State")?.starts_with('Z')
        {
            sleeps_for_good(&folder).filter(|&is_asleep| is_asleep)?;
            counts.insert(*thread, field(&status, "voluntary_ctxt_switches")?);
        }
    }
    Some(counts)
}

/// Whether each thread is one of those `waiting` for the device, or waits for another thread. It looks twice,
/// since one may wake another and fall asleep meanwhile.
pub fn are_all_blocked(pid: i32, waiting: &BTreeSet<i32>) -> bool {
    sleepers(pid, waiting).is_some_and(|first| sleepers(pid, waiting) == Some(first))
}

/// Whether a handler may run when a timer or a person asks for it. It can write memory, but can't call the device.
pub fn has_handlers(pid: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let caught = field(&status, "SigCgt").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    caught.is_none_or(|caught| caught & ASKING_SIGNALS != 0)
}
