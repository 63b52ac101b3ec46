//! From OpenCL C to LLVM IR.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::binary::{Built, Unit};
use crate::cache::Key;
use crate::clang::Clang;
use crate::error::Error;
use crate::options::Options;
use crate::{Binary, BinaryKind};

/// What a source that came from no file is called.
const NAMELESS: &str = "program.cl";
/// A source with none of these words depends on nothing but itself and its options.
const OUTWARD: [&str; 5] = ["include", "import", "embed", "__DATE__", "__TIME"];

/// `clCompileProgram`: gives an object. `debug` describes variables and turns optimisation off; lines are
/// always there.
pub fn compile(source: Source, options: &[u8], debug: bool) -> Result<Built, Error> {
    let self_contained = [source.text, options].iter().all(|text| {
        let text = String::from_utf8_lossy(text);
        !OUTWARD.iter().any(|word| text.contains(word))
    });
    let options = Options::parse(options)?;
    let clang = Clang::find()?;
    let path = match source.path {
        Some(path) => path.to_owned(),
        None => clang.cache().keep(&[(Path::new(NAMELESS), source.text)])?.join(NAMELESS),
    };
    let optimise = !debug && !options.disable_optimisation;
    let detail = if debug || options.describe_variables { "standalone" } else { "line-tables-only" };
    let mut flags: Vec<OsString> = vec![format!("-debug-info-kind={detail}").into()];
    flags.extend(
        "-emit-llvm -disable-llvm-passes -dwarf-version=5 -cl-kernel-arg-info".split(' ').map(Into::into),
    );
    flags.push(if optimise { "-O2" } else { "-O0" }.into());
    // Without optimisation C99 gives an `inline` function no body at all, which OpenCL programs don't expect.
    // GNU's older rule does that to an `extern inline` one instead.
    if !optimise && !String::from_utf8_lossy(source.text).contains("extern inline") {
        flags.push("-fgnu89-inline".into());
    }
    flags.push("-cl-std=CL1.2".into());
    if !source.headers.is_empty() {
        flags.push(joined("-I", &keep_headers(&clang, source.headers)?));
    }
    flags.extend(options.flags);
    let folder = env::current_dir().ok().filter(|_| !self_contained || path.is_relative());
    flags.extend([
        "-I.".into(),
        joined("-fdebug-compilation-dir=", folder.as_deref().unwrap_or(Path::new("/"))),
    ]);

    let text = with_name(source.text, &path);
    let run = || {
        let output = clang.opencl(&flags, &text)?;
        Ok((String::from_utf8_lossy(&output.bytes).into_owned(), output.log))
    };
    // Only the preprocessor can tell what an #include finds now. The slower half, linking, is cached in any case.
    let (ir, log) = match self_contained {
        true => clang.cache().remember(Key::new(&(clang.identity(), &flags, &text)), run)?,
        false => run()?,
    };
    let ir = crate::components::store_separately(&ir);
    Ok(Built { binary: Binary::of_units(BinaryKind::Object, vec![Unit { ir, optimise }]), log })
}

fn joined(flag: &str, path: &Path) -> OsString {
    [OsStr::new(flag), path.as_os_str()].into_iter().collect()
}

/// The text, after a directive that names its file.
fn with_name(text: &[u8], path: &Path) -> Vec<u8> {
    let name: String = path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    [format!("# 1 \"{name}\"\n").as_bytes(), text].concat()
}

/// The folder in which `#include` finds the embedded headers. The first of each name wins.
fn keep_headers(clang: &Clang, headers: &[(&[u8], &[u8])]) -> Result<PathBuf, Error> {
    let names: Vec<_> = headers.iter().map(|header| Path::new(OsStr::from_bytes(header.0))).collect();
    // The folder lies deep enough for names that start with `..`.
    let climb = |name: &&Path| name.components().filter(|&part| part == Component::ParentDir).count();
    let inner: PathBuf =
        std::iter::repeat_n("include", 1 + names.iter().map(climb).max().unwrap_or(0)).collect();
    let mut files: Vec<(PathBuf, &[u8])> = vec![(inner.join(".keep"), b"")];
    for (name, &(_, text)) in names.iter().zip(headers) {
        if name.is_absolute() || name.file_name().is_none() {
            let name = name.display();
            return Err(Error::Program(format!(
                "error: the embedded header `{name}` needs a relative name\n"
            )));
        }
        let path = inner.join(name);
        if files.iter().all(|file| file.0 != path) {
            files.push((path, text));
        }
    }
    let files: Vec<_> = files.iter().map(|(path, text)| (path.as_path(), *text)).collect();
    Ok(clang.cache().keep(&files)?.join(inner))
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Source<'a> {
    pub text: &'a [u8],
    /// The file that holds just this text. Without one, the text is kept in a file of the cache, so that
    /// reports and the debugger can show it.
    pub path: Option<&'a Path>,
    /// The embedded headers of `clCompileProgram`: a name for `#include`, and the text.
    pub headers: &'a [(&'a [u8], &'a [u8])],
}
