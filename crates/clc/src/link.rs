//! From objects and the built-in library to one PTX module.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;

use crate::binary::{Built, Unit};
use crate::cache::Key;
use crate::clang::Clang;
use crate::error::Error;
use crate::library::{self, Part};
use crate::{Binary, BinaryKind, ir, options, signature};

/// The engine defines the functions whose names start with this.
const ENGINE_PREFIX: &str = "__warpstep_";

/// `clLinkProgram`: gives an executable, or a library with `-create-library`.
pub fn link(inputs: &[&Binary], options: &[u8]) -> Result<Built, Error> {
    let wants_library = options::wants_library(options)?;
    if inputs.is_empty() || inputs.iter().any(|input| input.units.is_empty()) {
        return Err(Error::Program("error: only objects and libraries can be linked\n".into()));
    }
    let units: Vec<Unit> = inputs.iter().flat_map(|input| input.units.clone()).collect();
    if wants_library {
        return Ok(Built { binary: Binary::of_units(BinaryKind::Library, units), log: String::new() });
    }
    let clang = Clang::find()?;
    let key = Key::new(&(clang.identity(), library::version(), &units));
    let (binary, log) = clang.cache().remember(key, || executable(&clang, &units))?;
    Ok(Built { binary, log })
}

fn executable(clang: &Clang, units: &[Unit]) -> Result<(Binary, String), Error> {
    let texts: Vec<&str> = units.iter().map(|unit| unit.ir.as_str()).collect();
    let prepared: Vec<String> =
        units.iter().map(|unit| ir::prepare(&unit.ir, unit.optimise, &texts)).collect();
    let parts: BTreeSet<Part> =
        texts.iter().flat_map(|ir| ir::declared(ir)).filter_map(Part::defining).collect();

    // Code that must stay unoptimised says so itself.
    let level = if units.iter().any(|unit| unit.optimise) { "-O2" } else { "-O0" };
    let mut flags: Vec<OsString> = vec!["-S".into(), level.into()];
    let scratch = clang.cache().scratch()?;
    let mut add = |flag: &str, bitcode: Vec<u8>| {
        let path = scratch.path().join(format!("{}.bc", flags.len()));
        fs::write(&path, bitcode).map_err(|error| clang.cache().failure(error))?;
        flags.extend([flag.into(), path.into()]);
        Ok(())
    };
    for other in &prepared[1..] {
        add("-mlink-bitcode-file", clang.ir(["-emit-llvm-bc", "-disable-llvm-passes"], other)?.bytes)?;
    }
    for part in parts {
        // This takes only the functions that are called.
        add("-mlink-builtin-bitcode", part.bitcode(clang)?)?;
    }
    let output = clang.ir(flags, &prepared[0])?;
    let ptx = String::from_utf8_lossy(&output.bytes).into_owned();

    let missing: String =
        undefined(&ptx).map(|name| format!("error: `{name}` is used but not defined\n")).collect();
    if !missing.is_empty() {
        return Err(Error::Program(output.log + &missing));
    }
    let kernels =
        texts.iter().map(|ir| signature::kernels(ir, &ptx)).collect::<Result<Vec<_>, _>>()?.concat();
    Ok((Binary { kind: BinaryKind::Executable, ptx, kernels, units: Vec::new() }, output.log))
}

/// The names that the module declares, and that neither it nor the engine defines.
fn undefined(ptx: &str) -> impl Iterator<Item = &str> {
    let last_words = |start| {
        ptx.lines().filter(move |line| line.starts_with(start)).filter_map(|line| line.rsplit(' ').next())
    };
    // Only in a definition does the parameter list start on the line of the name.
    let defined: HashSet<&str> =
        last_words(".func ").filter_map(|word| Some(word.split_once('(')?.0)).collect();
    let functions = last_words(".func ").filter(move |word| !word.contains('(') && !defined.contains(word));
    let variables = last_words(".extern ").filter_map(|word| word.split(['[', ';']).next());
    let missing = functions.chain(variables).filter(|symbol| !symbol.starts_with(ENGINE_PREFIX));
    missing.map(|symbol| library::split_symbol(symbol).0.trim_start_matches(ir::BODY_PREFIX))
}
