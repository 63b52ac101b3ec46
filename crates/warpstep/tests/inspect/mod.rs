//! `warpstep inspect`, and through it the loading of real compilers' output.

mod bad_input;
mod compilers;
mod containers;
mod listing;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Ran, nvcc, run, warpstep};

/// The kernels of `library.cu`.
const KERNELS: [&str; 2] = ["greet", "maths::gather(char, float*, Pair, short)"];

fn library(flags: &[&str]) -> PathBuf {
    nvcc("inspect/library.cu", flags)
}

fn inspect(file: &Path, flags: &[&str]) -> Ran {
    run(warpstep(&["inspect"]).arg(file).args(flags))
}

fn modules(file: &Path) -> Vec<Value> {
    let inventory: Value = serde_json::from_str(&inspect(file, &["--json"]).exits(0).stdout).unwrap();
    assert_eq!(inventory["version"], 1);
    items(&inventory["modules"]).to_vec()
}

fn only_module(file: &Path) -> Value {
    let [module] = modules(file).try_into().unwrap();
    module
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

/// One text field of each item, sorted.
fn each<'v>(array: &'v Value, field: &str) -> Vec<&'v str> {
    let mut texts: Vec<_> = items(array).iter().map(|item| item[field].as_str().unwrap()).collect();
    texts.sort_unstable();
    texts
}

fn named<'v>(array: &'v Value, name: &str) -> &'v Value {
    let found = items(array).iter().find(|item| item["demangled"].as_str().unwrap().ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {array:#}"))
}
