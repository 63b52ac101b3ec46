//! In every crate, no circle of imports spans more than five files, and no type has methods in more than six.
//!
//! To mend a circle, move what both sides name to a file of its own, or turn a method that reaches upwards into a function there.

mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use modules::Crate;
use serde_json::Value;

const MOST_IN_A_CIRCLE: usize = 5;
const MOST_WITH_METHODS: usize = 6;

/// The sets of files of which each can reach all the others.
fn circles(parsed: &Crate) -> BTreeSet<BTreeSet<&Path>> {
    let (uses, mut reach) = (parsed.uses(), BTreeMap::new());
    for &start in uses.keys() {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(file) = next.pop() {
            if seen.insert(file) {
                next.extend(uses[file].keys());
            }
        }
        reach.insert(start, seen);
    }
    let around = |file| reach[file].iter().copied().filter(|other| reach[other].contains(file)).collect();
    reach.keys().map(around).collect()
}

fn faults(parsed: &Crate) -> Vec<String> {
    let mut faults = Vec::new();
    for circle in circles(parsed).into_iter().filter(|circle| circle.len() > MOST_IN_A_CIRCLE) {
        let mut fault = format!("a circle of {} files", circle.len());
        for &file in &circle {
            let mut named = parsed.uses()[file].clone();
            named.retain(|&other, _| circle.contains(other));
            fault += &format!("\n  {} names {:?}", file.display(), Vec::from_iter(named.values().flatten()));
        }
        faults.push(fault);
    }
    for ((_, name), files) in parsed.methods() {
        if files.len() > MOST_WITH_METHODS {
            faults.push(format!("`{name}` has methods in {} files: {files:#?}", files.len()));
        }
    }
    faults
}

/// The first file of each library and binary.
fn roots() -> Vec<PathBuf> {
    let output = xtask::cargo().args(["metadata", "--no-deps", "--format-version=1"]).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    let products = targets.filter(|target| target["kind"][0] != "test");
    products.map(|target| target["src_path"].as_str().unwrap().into()).collect()
}

#[test]
fn every_crate_is_layered() {
    let (roots, read) = (roots(), |path: &Path| std::fs::read_to_string(path).ok());
    assert!(roots.len() > 20, "{roots:?}");
    let faults: Vec<_> = roots.iter().flat_map(|root| faults(&Crate::parse(root, &read))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The faults of a crate whose files `m0`, `m1`, … define `T0`, `T1`, … and have `code`, where `#` is the next file's number.
fn faults_of_ring(files: usize, code: &str) -> Vec<String> {
    let read = |path: &Path| match path.file_stem()?.to_str()?.strip_prefix('m') {
        None => Some((0..files).map(|at| format!("mod m{at}; pub use m{at}::T{at};")).collect()),
        Some(at) => {
            let next = (at.parse::<usize>().ok()? + 1) % files;
            Some(format!("pub struct T{at}; {}", code.replace('#', &next.to_string())))
        }
    };
    faults(&Crate::parse(Path::new("src/lib.rs"), &read))
}

#[test]
fn a_fault_is_seen_however_it_is_written() {
    for code in [
        "use crate::m#::T#; fn f(_: T#) {}",
        "use crate::{T# as Other}; fn f(_: Other) {}",
        "use super::*; fn f(_: T#) {}",
        "fn f() { drop(vec![super::m#::T#]) }",
    ] {
        assert_eq!(faults_of_ring(5, code), [""; 0], "{code}");
        assert!(faults_of_ring(6, code)[0].starts_with("a circle of 6 files"), "{code}");
    }
    assert_eq!(faults_of_ring(6, "impl crate::T0 { fn f#() {} }"), [""; 0]);
    assert!(faults_of_ring(7, "impl crate::T0 { fn f#() {} }")[0].starts_with("`T0` has methods in 7"));
}
