//! Opens a recording to check, debug or inspect.

use std::fs::File;
use std::path::Path;

use recording::{Content, Recording};

use crate::{DeviceChoice, Error, Result};

/// The name and the bytes of one of AMD's code objects.
pub type CodeObjectFile = (String, Vec<u8>);

/// The open file if it is a recording, and `None` if it is anything else.
pub fn recognise(path: &Path) -> Result<Option<File>> {
    match Content::of(path) {
        Content::Recording(file) => Ok(Some(file)),
        Content::Empty => Err(Error::EmptyFile(path.to_owned())),
        Content::Other => Ok(None),
    }
}

/// `file` is from [`recognise`].
pub fn open(path: &Path, file: File) -> Result<Recording> {
    let opened = Recording::open(file).and_then(|it| device::can_replay(&it.start).map(|()| it));
    opened.map_err(|error| Error::BadRecording { path: path.to_owned(), error })
}

/// Readies it for a replay. From now on sources come only from it, as its paths are somebody else's.
pub fn prepare(
    mut recording: Recording,
    device: &DeviceChoice,
    sources: &sources::Sources,
) -> Result<Recording> {
    recording.start.memory_bytes = device.adopt(&device::recorded_settings(&recording.start))?.memory_bytes;
    sources.forbid_disk();
    std::mem::take(&mut recording.sources).into_iter().for_each(|(path, text)| sources.supply(&path, text));
    recording.changes.drain(..).for_each(|(path, change)| sources.supply_change(&path, change));
    Ok(recording)
}

/// The device that replays it, with the results that its kernels had.
pub(crate) fn device_for(recording: &Recording, config: device::Config) -> device::Config {
    let revision = match recording.start.revision {
        0 => engine::Revision::First,
        1 => engine::Revision::Second,
        _ => engine::Revision::Current,
    };
    device::Config { engine: engine::Options { revision, ..config.engine }, ..config }
}

/// The PTX that its processes loaded. An image that was refused then is left out.
pub fn device_code(recording: &Recording) -> Result<(Vec<ptx::Source>, Vec<CodeObjectFile>)> {
    let capability = ptx::Capability(recording.newest_ptx());
    let (mut all, mut code_objects, mut room) = (Vec::new(), Vec::new(), ptx::MAX_TEXT_BYTES);
    for (name, bytes) in device::recorded_images(recording).map_err(Error::device_code)? {
        if codeobject::is_code_object(&bytes) {
            code_objects.push((name, bytes));
            continue;
        }
        for source in ptx::load(&name, &bytes, capability).unwrap_or_default() {
            let too_large = || Error::DeviceCode(format!("{name}: {}", ptx::LoadProblem::TooLarge));
            room = room.checked_sub(source.text.len()).ok_or_else(too_large)?;
            all.push(source);
        }
    }
    Ok((all, code_objects))
}
