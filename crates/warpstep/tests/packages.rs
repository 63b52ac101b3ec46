//! The packages, installed as users install them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{nvcc, run, warpstep};

fn output(command: &mut Command) -> String {
    run(command).exits(0).stdout
}

#[test]
fn each_package_installs_a_warpstep_that_finds_the_demos_bug() {
    let folder = tempfile::Builder::new().prefix("où ça ").tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let dist = xtask::dist::build(warpstep(&[]).get_program().as_ref(), &at("dist")).unwrap();

    xtask::python::install_wheel(&dist.wheel, &at("wheel")).unwrap();
    output(Command::new("dpkg-deb").arg("--extract").arg(&dist.debian).arg(at("debian")));
    fs::create_dir(at("tar")).unwrap();
    output(
        Command::new("tar").args(["--strip-components=1", "-xf"]).arg(&dist.tarball).current_dir(at("tar")),
    );

    let saxpy = nvcc(xtask::root().join("examples/saxpy.cu"), &["-g", "-G"]);
    for prefix in ["wheel", "debian/usr", "tar"].map(at) {
        let mut check = Command::new(prefix.join("bin/warpstep"));
        let ran = run(check.args(["check", "--"]).arg(&saxpy).env_clear().current_dir(&folder)).exits(1);
        assert!(ran.stderr.contains("saxpy.cu:8, once"), "{ran:#?}");

        let symbols = output(Command::new("nm").arg("-D").arg(prefix.join("lib/warpstep/libompd.so")));
        assert!(symbols.contains(" T ompd_initialize"));
        let page = output(Command::new("man").arg("-M").arg(prefix.join("share/man")).arg("warpstep"));
        assert!(page.contains("--error-exitcode") && page.contains("WARPSTEP REPORT MERGE"), "{page}");
        assert_eq!(completed(&prefix, "check --sar"), "--sarif\n");
        assert_eq!(completed(&prefix, "debug --host"), "--host-debugger\n");
    }

    // objdump is a second opinion on the newest symbol version.
    let symbols = output(Command::new("objdump").arg("-T").arg(at("tar/bin/warpstep")));
    let minor = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let newest = symbols.split("GLIBC_2.").filter_map(minor).max().unwrap();
    assert!(dist.wheel.to_str().unwrap().ends_with(&format!("-manylinux_2_{newest}_x86_64.whl")));
    let depends = output(Command::new("dpkg-deb").arg("--field").arg(&dist.debian).arg("Depends"));
    assert_eq!(depends, format!("libc6 (>= 2.{newest}), libgcc-s1\n"));
}

/// What Tab offers in bash.
fn completed(prefix: &Path, line: &str) -> String {
    let script = r#". "$0"; COMP_WORDS=(warpstep $1) COMP_CWORD=2
        _warpstep warpstep "${COMP_WORDS[2]}" "${COMP_WORDS[1]}"; echo "${COMPREPLY[@]}""#;
    let file = prefix.join("share/bash-completion/completions/warpstep");
    output(Command::new("bash").args(["-c", script]).arg(file).arg(line))
}

/// Otherwise `cargo install --git URL` asks which one is meant.
#[test]
fn the_workspace_has_one_binary() {
    let metadata = output(xtask::cargo().args(["metadata", "--format-version=1", "--no-deps"]));
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let targets =
        metadata["packages"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
    let binaries: Vec<&Value> = targets.filter(|it| it["kind"][0] == "bin").map(|it| &it["name"]).collect();
    assert_eq!(binaries, ["warpstep"]);
}
