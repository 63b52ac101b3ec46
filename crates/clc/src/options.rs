//! Build options. Each becomes one argument of clang's, and none that isn't known here gets through.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::error::Error;
use crate::language::VERSIONS;

/// Those that clang takes as they are.
const PASSED: &[&str] = &[
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-single-precision-constant",
    "-cl-unsafe-math-optimizations",
    "-w",
];
/// Those that only allow what we don't do, or ask for what we always do.
const IGNORED: &[&str] =
    &["-cl-kernel-arg-info", "-cl-no-subgroup-ifp", "-cl-strict-aliasing", "-cl-uniform-work-group-size"];
/// All that linking takes apart from `-create-library`. They only allow what we don't do then.
const FOR_LINKING: &[&str] = &[
    "-cl-denorms-are-zero",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-no-signed-zeroes",
    "-cl-no-signed-zeros",
    "-cl-no-subgroup-ifp",
    "-cl-unsafe-math-optimizations",
];

/// Errors in recent versions of clang, but only warnings in the compilers that programs were written for.
const TOLERATED: &[&str] =
    &["implicit-int", "incompatible-pointer-types", "int-conversion", "return-mismatch"];

#[derive(Debug, Default)]
pub struct Options {
    pub flags: Vec<OsString>,
    pub describe_variables: bool,
    pub disable_optimisation: bool,
}

fn invalid(message: String) -> Error {
    Error::Options(format!("error: {message}\n"))
}

fn unknown(word: &[u8], kind: &str) -> Error {
    invalid(format!("`{}` is not one of OpenCL's {kind} options", String::from_utf8_lossy(word)))
}

/// Splits at white space outside double quotes. A backslash keeps a quote, a space or a backslash.
fn words(text: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let escaped = bytes.next_if(|next| byte == b'\\' && b"\" \\".contains(next));
        match (escaped, byte, quote) {
            (Some(escaped), ..) => word.get_or_insert_default().push(escaped),
            (_, _, Some(open)) if byte == open => quote = None,
            (_, b'"', None) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (_, _, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if quote.is_some() {
        return Err(invalid("the options have a quote that is not closed".into()));
    }
    words.extend(word);
    Ok(words)
}

impl Options {
    pub fn parse(text: &[u8]) -> Result<Options, Error> {
        let mut options = Options::default();
        let mut words = words(text)?.into_iter();
        while let Some(mut word) = words.next() {
            match &*String::from_utf8_lossy(&word).into_owned() {
                "-g" => options.describe_variables = true,
                "-cl-opt-disable" => options.disable_optimisation = true,
                "-cl-denorms-are-zero" => options.flags.push("-fdenormal-fp-math-f32=preserve-sign".into()),
                name if IGNORED.contains(&name) => {}
                name => {
                    if let "-D" | "-U" | "-I" = name {
                        let value = words.next().filter(|value| !value.is_empty());
                        word.extend(value.ok_or_else(|| invalid(format!("{name} needs a value after it")))?);
                    } else if let Some(version) = name.strip_prefix("-cl-std=") {
                        check_version(version)?;
                    } else if !PASSED.contains(&name) && !takes_any_ending(name) {
                        return Err(unknown(&word, "compiler"));
                    }
                    options.flags.push(OsString::from_vec(word));
                }
            }
        }
        if !options.flags.iter().any(|flag| flag == "-Werror") {
            options.flags.splice(..0, TOLERATED.iter().map(|name| format!("-Wno-error={name}").into()));
        }
        Ok(options)
    }
}

fn takes_any_ending(word: &str) -> bool {
    let is_warning = |name: &str| !name.is_empty() && !name.contains(',');
    matches!(word.get(..2), Some("-D" | "-U" | "-I")) || word.strip_prefix("-W").is_some_and(is_warning)
}

fn check_version(version: &str) -> Result<(), Error> {
    let known: Vec<_> = VERSIONS.iter().map(|(major, minor)| format!("CL{major}.{minor}")).collect();
    match known.iter().any(|known| known == version) {
        true => Ok(()),
        false => Err(invalid(format!("-cl-std={version} is not supported; use one of {}", known.join(", ")))),
    }
}

/// Checks the options of a link, and tells whether they ask for a library.
pub fn wants_library(text: &[u8]) -> Result<bool, Error> {
    let words = words(text)?;
    let library = words.iter().any(|word| word == b"-create-library");
    let known = |word: &[u8]| {
        FOR_LINKING.iter().any(|known| known.as_bytes() == word)
            || library && matches!(word, b"-create-library" | b"-enable-link-options")
    };
    words.iter().find(|word| !known(word)).map_or(Ok(library), |word| Err(unknown(word, "linker")))
}
