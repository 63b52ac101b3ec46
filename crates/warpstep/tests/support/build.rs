//! Compiles into a cache under `target/`, keyed by everything that goes into the output.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use xtask::hip::Hip;
use xtask::toolkit::Toolkit;

pub fn toolkit() -> &'static Toolkit {
    static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::find_or_install().unwrap());
    &TOOLKIT
}

pub fn toolkit_12() -> &'static Toolkit {
    static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::cuda_12().unwrap());
    &TOOLKIT
}

/// A path under `tests/`. An absolute path is unchanged.
pub fn fixture(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

/// Builds a [`fixture`] with nvcc. The flags come after it, and may name more inputs.
pub fn nvcc(source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
    build_with(toolkit(), fixture(source), flags)
}

/// The same with CUDA 12.4's nvcc, whose default target is sm_52.
pub fn nvcc_12(source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
    build_with(toolkit_12(), fixture(source), flags)
}

pub fn hip() -> &'static Hip {
    static HIP: LazyLock<Hip> = LazyLock::new(|| Hip::install().unwrap());
    &HIP
}

/// Builds a [`fixture`] as HIP, for a target such as `gfx942`. AMD's runtime is not on the program's path.
pub fn hipcc(source: impl AsRef<Path>, target: &str, flags: &[&str]) -> PathBuf {
    let source = fixture(source);
    compile(source.file_stem().unwrap().to_str().unwrap(), hip().hipcc(target).arg(&source).args(flags))
}

fn build_with(toolkit: &Toolkit, source: PathBuf, flags: &[&str]) -> PathBuf {
    let name = source.file_stem().unwrap().to_str().unwrap();
    compile(name, toolkit.nvcc().arg(&source).args(flags))
}

/// Runs any compiler with `-o NAME` added, unless the cache has that output already. The key covers
/// the command, the files that it names, and the headers beside those.
pub fn compile(name: &str, compiler: &mut Command) -> PathBuf {
    let mut key = DefaultHasher::new();
    (format!("{compiler:?}"), &toolkit().version).hash(&mut key);
    for input in compiler.get_args().map(Path::new).filter(|input| input.is_file()) {
        let beside =
            input.parent().unwrap().read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            beside.filter(|f| f.extension().is_some_and(|e| e == "h" || e == "cuh")).collect();
        files.sort();
        files.push(input.to_owned());
        files.iter().for_each(|file| fs::read(file).unwrap().hash(&mut key));
    }
    let output = cached(name, key, |output| {
        let built = compiler.arg("-o").arg(output).output();
        let built =
            built.unwrap_or_else(|error| panic!("{compiler:?}: {error}; `cargo xtask test` installs it"));
        assert!(built.status.success(), "{compiler:?}\n{}", String::from_utf8_lossy(&built.stderr));
    });
    // A later checkout has the same sources with new times, of which warpstep would warn.
    File::open(&output).and_then(|file| file.set_modified(std::time::SystemTime::now())).unwrap();
    output
}

/// A file with this name and content, at a path that is the same in every run.
pub fn generated(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let mut key = DefaultHasher::new();
    content.as_ref().hash(&mut key);
    cached(name, key, |path| fs::write(path, content).unwrap())
}

fn cached(name: &str, mut key: DefaultHasher, make: impl FnOnce(&Path)) -> PathBuf {
    name.hash(&mut key);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:016x}", key.finish()));
    let (output, ready) = (folder.join(name), folder.join(".ready"));
    fs::create_dir_all(&folder).unwrap();
    // Other tests, in this process or another, may want the same output.
    let lock = File::create(folder.join(".lock")).unwrap();
    lock.lock().unwrap();
    if !ready.exists() {
        make(&output);
        File::create(ready).unwrap();
    }
    output
}
