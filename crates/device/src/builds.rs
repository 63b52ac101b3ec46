//! Tells `sources` what a client's code was built into, so that a source that has changed since is noticed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use protocol::Image;
use ptx::Module;
use sources::Sources;

/// For a module that has just come out of this image.
pub fn note_image(sources: &Sources, process: i32, image: &Image, module: &Module) {
    // GCC's device code has no file of its own, and the host's line tables name its sources.
    sources.note_build(Path::new(&format!("/proc/{process}/exe")), []);
    match file_of(process, image) {
        Some(file) => note_module(sources, &file, module),
        None => module
            .files
            .values()
            .filter(|it| sources::is_users_file(it))
            .for_each(|it| sources.note_loaded(it)),
    }
}

/// For a module that is in this file.
pub fn note_module(sources: &Sources, file: &Path, module: &Module) {
    let files = module.files.iter().map(|(number, path)| (&path[..], module.file_sizes.get(number).copied()));
    sources.note_build(file, files);
}

/// An image from memory may have any name, even that of its source.
fn file_of(process: i32, image: &Image) -> Option<PathBuf> {
    let (path, mut magic) = (Path::new(&format!("/proc/{process}/cwd")).join(&image.name), [0; 4]);
    let size = path.metadata().ok().filter(|it| it.is_file())?.len();
    File::open(&path).ok()?.read_exact(&mut magic).ok()?;
    (size == image.size || magic == *b"\x7fELF").then_some(path)
}
