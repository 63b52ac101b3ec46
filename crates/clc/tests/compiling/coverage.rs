//! The library defines every function that clang's own header declares for our extensions.

use std::collections::BTreeSet;
use std::process::Command;

use warpstep_clc::{EXTENSIONS, FEATURES, Source, build, compiler};

/// The header declares depth images even without their extension. Another test runs the conversions, and the
/// widest vectors, which are slow to compile, come from the same text as the narrow ones.
const LEFT_OUT: [&str; 4] = ["depth_t", "convert_", "8", "16"];

/// Each overload's declaration, without attributes.
fn declarations(version: &str) -> BTreeSet<String> {
    let extensions = format!("-cl-ext=-all,+{}", [EXTENSIONS, FEATURES].concat().join(",+"));
    let flags = "-cc1 -triple nvptx64-nvidia-nvcl -x cl -finclude-default-header -E -P /dev/null";
    let mut clang = Command::new(compiler().unwrap());
    let header = clang.args(flags.split(' ')).args([version, &extensions]).output().unwrap().stdout;
    let header = String::from_utf8(header).unwrap();
    let code: Vec<_> = header.lines().filter(|line| !line.starts_with('#')).collect();
    let plain = |declaration: &str| {
        let words = declaration.split_whitespace().filter(|word| !word.starts_with("__attribute__"));
        words.collect::<Vec<_>>().join(" ")
    };
    let wanted = |it: &&str| it.contains("overloadable") && !LEFT_OUT.iter().any(|word| it.contains(word));
    code.join(" ").split(';').filter(wanted).map(plain).collect()
}

/// A function that passes its parameters on.
fn caller((index, declaration): (usize, &String)) -> String {
    let (head, parameters) = declaration.trim_end_matches(')').split_once('(').unwrap();
    let (result, name) = head.trim().rsplit_once(' ').unwrap();
    let types = parameters.split(',').map(str::trim).filter(|it| !matches!(*it, "" | "void")).map(type_of);
    let (named, passed): (Vec<_>, Vec<_>) =
        types.enumerate().map(|(place, ty)| (format!("{ty} a{place}"), format!("a{place}"))).unzip();
    format!("{result} call{index}({}) {{ return {name}({}); }}\n", named.join(", "), passed.join(", "))
}

/// Only some parameters have names.
fn type_of(parameter: &str) -> &str {
    match parameter.rfind([' ', '*']) {
        Some(at) if !parameter.ends_with("_t") => &parameter[..=at],
        _ => parameter,
    }
}

#[test]
fn every_declared_function_is_defined() {
    let (old, new) = (declarations("-cl-std=CL1.2"), declarations("-cl-std=CL3.0"));
    assert!(old.len() > 2500, "{}", old.len());
    for (version, functions) in [("-cl-std=CL3.0", &new - &old), ("-cl-std=CL1.2", old)] {
        let calls: String = functions.iter().enumerate().map(caller).collect();
        let text = format!("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n{calls}");
        // Without optimisation no call is dropped, so the link fails if any function is missing.
        let options = format!("{version} -cl-opt-disable -w");
        if let Err(error) =
            build(Source { text: text.as_bytes(), ..Source::default() }, options.as_bytes(), false)
        {
            panic!("{}", error.log());
        }
    }
}
