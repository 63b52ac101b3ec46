//! Tells `sources` what a client's code was built into, so that a source that has changed since is noticed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use protocol::Image;
use ptx::Module;
use sources::Sources;

/// A source's path, and its size at the build if that is known.
type Built<'a> = (&'a str, Option<u64>);

pub fn files_of(module: &Module) -> impl Iterator<Item = Built<'_>> {
    module.files.iter().map(|(number, path)| (&path[..], module.file_sizes.get(number).copied()))
}

/// For the sources of code that has just come out of this image.
pub fn note_image<'a>(
    sources: &Sources,
    process: i32,
    image: &Image,
    files: impl Iterator<Item = Built<'a>>,
) {
    // GCC's device code has no file of its own, and the host's line tables name its sources.
    sources.note_build(Path::new(&format!("/proc/{process}/exe")), []);
    match file_of(process, image) {
        Some(file) => sources.note_build(&file, files),
        None => files
            .filter(|(path, _)| sources::is_users_file(path))
            .for_each(|(path, _)| sources.note_loaded(path)),
    }
}

/// For a module that is in this file.
pub fn note_module(sources: &Sources, file: &Path, module: &Module) {
    sources.note_build(file, files_of(module));
}

/// An image from memory may have any name, even that of its source.
fn file_of(process: i32, image: &Image) -> Option<PathBuf> {
    let (path, mut magic) = (Path::new(&format!("/proc/{process}/cwd")).join(&image.name), [0; 4]);
    let size = path.metadata().ok().filter(|it| it.is_file())?.len();
    File::open(&path).ok()?.read_exact(&mut magic).ok()?;
    (size == image.size || magic == *b"\x7fELF").then_some(path)
}
