//! Finding clang, and running it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use crate::cache::{Cache, Key};
use crate::error::Error;
use crate::language::{EXTENSIONS, FEATURES};

/// Names the clang to use.
const VARIABLE: &str = "WARPSTEP_CLANG";
/// Older ones crash on some kernels with debug information, and lack operations that the library uses.
const OLDEST: u32 = 22;
/// The library is tested with the oldest, so that comes first.
const NAMES: [&str; 6] = ["clang-22", "clang", "clang-23", "clang-24", "clang-25", "clang-26"];

/// `-cc1` leaves out the driver, and so its configuration files and its search for a CUDA toolkit.
const TARGET: &str = "-cc1 -triple nvptx64-nvidia-nvcl -target-cpu sm_75 -target-feature +ptx78 -disable-free \
    -discard-value-names -fno-dwarf-directory-asm -fno-verbose-asm -ffp-contract=on";
/// A checker must see the accesses that the source makes, even null or type-punned ones.
const LANGUAGE: &str = "-x cl -finclude-default-header -fdeclare-opencl-builtins -fgnuc-version=4.2.1 \
    -ferror-limit 19 -fno-delete-null-pointer-checks -relaxed-aliasing -no-enable-noundef-analysis -D__OPENCL_VERSION__=300 \
    -D__IMAGE_SUPPORT__=1";

pub struct Clang {
    path: PathBuf,
    identity: Key,
    cache: Cache,
}

pub struct Output {
    pub bytes: Vec<u8>,
    pub log: String,
}

/// The clang that would compile OpenCL C, or a message that says what to install.
pub fn compiler() -> Result<PathBuf, Error> {
    Clang::find().map(|clang| clang.path)
}

fn command(path: &Path) -> Command {
    let mut command = Command::new(path);
    // The program's preloaded libraries, ours among them, are not meant for the compiler.
    command.env_remove("LD_PRELOAD").stdin(Stdio::null());
    command
}

/// Runs it with its standard output and error in a file. A program that reaps every child takes the status.
fn run(command: &mut Command, log: &Path) -> io::Result<(Option<std::process::ExitStatus>, String)> {
    let file = File::create(log)?;
    let status = command.stdout(file.try_clone()?).stderr(file).spawn()?.wait().ok();
    Ok((status, String::from_utf8_lossy(&fs::read(log)?).into_owned()))
}

fn major_version(path: &Path, cache: &Cache) -> Result<Option<u32>, Error> {
    let scratch = cache.scratch()?;
    let text = run(command(path).arg("--version"), &scratch.path().join("log")).map(|ran| ran.1);
    let text = text.map_err(|error| Error::Unavailable(format!("cannot run {}: {error}", path.display())))?;
    Ok(text.split_once("clang version ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok()))
}

impl Clang {
    pub fn find() -> Result<Clang, Error> {
        let cache = Cache::open("opencl")?;
        let chosen = env::var_os(VARIABLE).filter(|name| !name.is_empty());
        let names = chosen.clone().map_or(NAMES.map(OsString::from).into(), |name| vec![name]);
        let search = env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin".into());
        let places = |name: OsString| match name.as_encoded_bytes().contains(&b'/') {
            true => vec![name.into()],
            false => env::split_paths(&search).map(|folder| folder.join(&name)).collect(),
        };
        let mut problem = chosen.map(|name| format!("{VARIABLE} is {}, which was not found", name.display()));
        for path in names.into_iter().flat_map(places) {
            let Some(file) = fs::metadata(&path).ok().filter(|file| file.is_file()) else { continue };
            let identity = Key::new(&(path.as_os_str(), file.len(), file.mtime(), file.ctime()));
            let version = cache.remember(identity, || {
                let unknown =
                    || Error::Unavailable(format!("{} did not give a clang version", path.display()));
                major_version(&path, &cache)?.ok_or_else(unknown)
            });
            problem = Some(match version {
                Ok(OLDEST..) => return Ok(Clang { path, identity, cache }),
                Ok(version) => format!("{} is version {version}", path.display()),
                Err(error) => error.log().to_owned(),
            });
        }
        Err(Error::Unavailable(format!(
            "OpenCL C needs clang {OLDEST} or later, and {}. Install it (on Debian or Ubuntu, \
             `apt install clang-{OLDEST}`), or set {VARIABLE} to its path",
            problem.as_deref().unwrap_or("there is none on the PATH")
        )))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Changes whenever the compiler is replaced.
    pub fn identity(&self) -> Key {
        self.identity
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn opencl(&self, flags: impl IntoIterator<Item: AsRef<OsStr>>, text: &[u8]) -> Result<Output, Error> {
        let extensions = format!("-cl-ext=-all,+{}", [EXTENSIONS, FEATURES].concat().join(",+"));
        self.translate(self.command().args(LANGUAGE.split(' ')).arg(extensions).args(flags), text)
    }

    pub fn ir(&self, flags: impl IntoIterator<Item: AsRef<OsStr>>, text: &str) -> Result<Output, Error> {
        self.translate(self.command().args(["-x", "ir"]).args(flags), text.as_bytes())
    }

    fn command(&self) -> Command {
        let mut command = command(&self.path);
        command.args(TARGET.split(' '));
        command
    }

    /// Files rather than pipes: a pipe could raise SIGPIPE in the program, or be held open by its children.
    fn translate(&self, command: &mut Command, text: &[u8]) -> Result<Output, Error> {
        let scratch = self.cache.scratch()?;
        let [input, output, log] = ["input", "output", "log"].map(|name| scratch.path().join(name));
        let input = fs::write(&input, text).and_then(|()| File::open(&input));
        command.stdin(input.map_err(|error| self.cache.failure(error))?).arg("-o").arg(&output).arg("-");
        let clang = self.path.display();
        let (status, log) =
            run(command, &log).map_err(|error| Error::Unavailable(format!("cannot run {clang}: {error}")))?;
        // clang leaves no output if it fails.
        match (fs::read(&output), status) {
            (_, Some(status)) if !matches!(status.code(), Some(0 | 1)) => {
                Err(Error::Program(format!("{log}error: {clang} failed ({status})\n")))
            }
            (Ok(bytes), _) if status.is_none_or(|status| status.success()) => Ok(Output { bytes, log }),
            _ => Err(Error::Program(log)),
        }
    }
}
