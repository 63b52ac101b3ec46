//! Recordings, opened and replayed. An input is a whole file, or else one process's entries as plain text,
//! since few mutations of a file would get past its checksums.

use std::fs::File;
use std::io::{Read, Write};

use anyhow::Result;
use recording::{Archive, Ending, Recording, Start};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::kernels::{MEMORY_BYTES, options_for};
use crate::requests::{self, Impatient, config};

fn blank_file() -> Result<File> {
    Ok(memfd_create("input", MemfdFlags::CLOEXEC)?.into())
}

fn archive(fill: impl FnOnce(&Archive) -> Result<()>) -> Result<File> {
    let start = Start {
        warpstep: String::new(),
        program: String::new(),
        capability: device::CAPABILITY.0,
        devices: None,
        memory_bytes: MEMORY_BYTES,
        ends_only: false,
        seed: None,
        timeout_ms: None,
        revision: 1,
    };
    let file = blank_file()?;
    let archive = Archive::create(file.try_clone()?, start, drop);
    fill(&archive)?;
    archive.finish(Ending::Exited(0));
    Ok(file)
}

pub fn run(input: &[u8]) -> Result<()> {
    let file = if input.starts_with(b"{") {
        archive(|archive| {
            archive.stream().attach(input);
            Ok(())
        })?
    } else {
        let mut file = blank_file()?;
        file.write_all(input).map(|()| file)?
    };
    let config = config(options_for(input));
    config.sources.forbid_disk();
    let (recording, mut supervisor) = (Recording::open(file)?, Impatient::default());
    for process in &recording.processes {
        // As a shard would, at times.
        let share = u64::from(input.len().is_multiple_of(5)) * 2..=u64::MAX;
        device::replay(&recording, process, share, &config, &mut supervisor);
    }
    device::recorded_images(&recording)?;
    supervisor.result()
}

/// The protocol's seeds, recorded.
pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let mut seeds = Vec::new();
    for session in requests::seeds()? {
        let mut file = archive(|archive| {
            requests::serve(&session, Some(device::Recorder::new(archive, |_, _| None))).or(Ok(()))
        })?;
        let (recording, mut whole, mut text) = (Recording::open(file.try_clone()?)?, Vec::new(), Vec::new());
        let mut entries = recording.entries(&recording.processes[0]);
        while let Some(entry) = entries.next_entry()? {
            writeln!(text, "{}", serde_json::to_string(&entry)?)?;
            entries.read_to_end(&mut text)?;
        }
        std::io::Seek::rewind(&mut file)?;
        file.read_to_end(&mut whole)?;
        seeds.push(text);
        seeds.extend((seeds.len() == 1).then_some(whole));
    }
    Ok(seeds)
}
