//! The host's tools. Code that uses CUDA gets line tables, and a static runtime keeps its symbols.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Plan;
use super::arguments::{Arguments, split};

fn ends_with(word: &OsStr, end: &str) -> bool {
    word.as_bytes().ends_with(end.as_bytes())
}

/// Whether it compiles CUDA, or something that may include the toolkit's headers.
fn compiles_for_cuda(arguments: &Arguments) -> bool {
    let mut folders = arguments.joined_values("-I").chain(arguments.joined_values("-isystem"));
    arguments.0.iter().any(|word| ends_with(word, ".cudafe1.cpp") || ends_with(word, ".cu"))
        || arguments.joined_values("-x").any(|language| language == "cuda")
        || folders.any(|folder| folder.join("cuda_runtime.h").exists())
}

/// `-S` strips only debug information.
fn keep_symbols(words: &mut [OsString]) {
    let is_strip_all = |word: &OsStr| word == "-s" || word == "--strip-all";
    for index in 0..words.len() {
        let word = &words[index];
        if is_strip_all(word) {
            words[index] = if index > 0 && words[index - 1] == "-Xlinker" { "-S" } else { "-Wl,-S" }.into();
        } else if word.as_bytes().starts_with(b"-Wl,") {
            let parts = split(word, b',').map(|part| if is_strip_all(part) { "-S".as_ref() } else { part });
            words[index] = parts.collect::<Vec<_>>().join(",".as_ref());
        }
    }
}

/// NVIDIA's wheels have `libcudart.so.13` and its kin, but not the plain names that `-lcudart` looks for.
fn versioned_library(word: &OsStr, folders: &[&Path]) -> Option<OsString> {
    let name = word.to_str()?.strip_prefix("-l")?;
    ["cu", "nv", "nccl", "npp"].iter().find(|start| name.starts_with(*start))?;
    let has = |folder: &&Path| ["so", "a"].iter().any(|end| folder.join(format!("lib{name}.{end}")).exists());
    if folders.iter().any(has) {
        return None;
    }
    let (prefix, files) = (format!("lib{name}.so."), folders.iter().flat_map(|it| it.read_dir()).flatten());
    let mut names = files.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let file = names.find(|file| file.strip_prefix(&prefix).is_some_and(|end| end.parse::<u32>().is_ok()))?;
    Some(format!("-l:{file}").into())
}

pub fn compiler(given: Arguments) -> io::Result<Plan> {
    // clang runs itself for each step.
    if given.0[0].as_bytes().starts_with(b"-cc1") {
        return Ok(Plan::Unchanged);
    }
    let (mut arguments, all) = (given.clone(), given.with_option_files());
    if all.0.iter().any(|word| word == "-lcudart_static" || ends_with(word, "libcudart_static.a")) {
        keep_symbols(&mut arguments.0);
    }
    let folders: Vec<&Path> = all.joined_values("-L").collect();
    for word in &mut arguments.0 {
        if let Some(versioned) = versioned_library(word, &folders) {
            *word = versioned;
        }
    }
    let sets_level = |word: &OsString| word.as_bytes().starts_with(b"-g") && word != "-gencode";
    if !all.0.iter().any(sets_level) && !all.has(&["-E", "-M", "-MM"]) && compiles_for_cuda(&all) {
        arguments.0.push("-g1".into());
    }
    Ok(if arguments == given { Plan::Unchanged } else { Plan::Restart(arguments) })
}

pub fn strip(given: Arguments) -> io::Result<Plan> {
    const KEPT: [&str; 3] = ["--wildcard", "--keep-symbol=cuda*", "--keep-symbol=__cuda*"];
    let has_runtime =
        |path: &Path| crate::loader::elf::map_file(path).is_some_and(|it| crate::loader::has_runtime(&it));
    Ok(match !given.has(&KEPT[2..]) && given.files(&["-o"]).any(has_runtime) {
        true => Plan::Restart(given.prepend(&KEPT)),
        false => Plan::Unchanged,
    })
}

/// The same command gives other objects here than elsewhere, so the two must not share entries.
pub fn ccache(_: Arguments) -> io::Result<Plan> {
    const VARIABLE: &str = "CCACHE_NAMESPACE";
    let mut namespace = std::env::var_os(VARIABLE).unwrap_or_default();
    if !ends_with(&namespace, "warpstep") {
        namespace.push("warpstep");
        // SAFETY: before `main` the process has one thread.
        unsafe { std::env::set_var(VARIABLE, namespace) };
    }
    Ok(Plan::Unchanged)
}

/// Its server runs the compiler, and may be outside this run.
pub fn sccache(given: Arguments) -> io::Result<Plan> {
    let is_nvcc = Path::new(&given.0[0]).file_name().is_some_and(|name| name == "nvcc");
    let is_cuda = is_nvcc || given.0.iter().any(|word| ends_with(word, ".cu"));
    Ok(if is_cuda && !given.0[0].as_bytes().starts_with(b"-") {
        Plan::Replace(given)
    } else {
        Plan::Unchanged
    })
}
