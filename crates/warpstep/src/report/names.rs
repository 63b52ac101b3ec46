//! `%p`, `%q{NAME}` and `%%` in the names of output files, as compute-sanitizer and Valgrind have them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// What becomes of a `%` that starts none of the three.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stray {
    Kept,
    Refused,
}

/// With warpstep's own process id.
pub fn expand_name(pattern: &Path) -> Result<PathBuf> {
    expand(pattern, std::process::id(), Stray::Kept)
}

pub fn expand(pattern: &Path, process: u32, stray: Stray) -> Result<PathBuf> {
    let (mut name, mut rest) = (Vec::new(), pattern.as_os_str().as_bytes());
    let pattern = pattern.display();
    loop {
        let (text, after): (OsString, _) = match rest {
            [] => return Ok(OsString::from_vec(name).into()),
            [b'%', b'%', after @ ..] => ("%".into(), after),
            [b'%', b'p', after @ ..] => (process.to_string().into(), after),
            [b'%', b'q', b'{', inside @ ..] => {
                let end = inside.iter().position(|&byte| byte == b'}');
                let end = end.with_context(|| format!("in `{pattern}`, %q{{ has no closing brace"))?;
                let variable = OsStr::from_bytes(&inside[..end]);
                let value = std::env::var_os(variable).with_context(|| {
                    format!("`{pattern}` names the variable `{}`, which is not set", variable.display())
                })?;
                (value, &inside[end + 1..])
            }
            [b'%', ..] if stray == Stray::Refused => {
                bail!("in `{pattern}`, write each % as %p, %q{{NAME}} or %%")
            }
            [byte, after @ ..] => (OsString::from_vec(vec![*byte]), after),
        };
        name.extend(text.as_bytes());
        rest = after;
    }
}
