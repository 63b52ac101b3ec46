//! The engine's crates depend on each other in one direction only, and the stored format is apart from the protocol.

use std::collections::BTreeSet;

/// Each crate, and all the project's crates that it may reach. Formats that are no part of the engine come last.
const LAYERS: [(&str, &[&str]); 8] = [
    ("ir", &["tensormap", "texture"]),
    ("memory", &["ir", "tensormap", "texture"]),
    ("front-ptx", &["ir", "memory", "tensormap", "texture", "ptx", "debuginfo", "debugfile", "sources"]),
    (
        "front-amd",
        &[
            "ir",
            "memory",
            "tensormap",
            "texture",
            "amdgpu",
            "codeobject",
            "debuginfo",
            "debugfile",
            "sources",
        ],
    ),
    ("machine", &["ir", "memory", "tensormap", "texture"]),
    ("analyses", &["ir", "memory", "machine", "tensormap", "texture"]),
    ("jit", &["ir", "memory", "machine", "tensormap", "texture"]),
    ("recording", &["sources"]),
];

/// The project's crates that this one is built from, by their names without `warpstep-`.
fn reached_by(name: &str, depth: u32) -> BTreeSet<String> {
    let mut tree = xtask::cargo();
    tree.args([
        "tree",
        "--locked",
        "--edges",
        "no-dev",
        "--prefix",
        "none",
        "--depth",
        &depth.to_string(),
        "--package",
    ]);
    let output = tree.arg(format!("warpstep-{name}")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines()
        .filter_map(|line| Some(line.strip_prefix("warpstep-")?.split(' ').next()?.to_owned()))
        .collect()
}

#[test]
fn no_crate_reaches_above_its_layer() {
    for (name, allowed) in LAYERS {
        let mut reached = reached_by(name, u32::MAX);
        assert!(reached.remove(name), "cargo's tree of {name} was not understood");
        reached.retain(|other| !allowed.contains(&other.as_str()));
        assert!(reached.is_empty(), "warpstep-{name} must not depend on {reached:?}");
    }
}

/// They go by what the front end says of the code, so that another front end changes none of them.
#[test]
fn only_the_front_end_reads_ptx() {
    for name in ["debuginfo", "debugger", "check"] {
        assert!(!reached_by(name, 1).contains("ptx"), "warpstep-{name} must not depend on warpstep-ptx");
    }
}
