//! Builds the libraries that the launcher preloads, and lists them in `preloads.rs` to be embedded.
//! The OMPD library is built and embedded too, for debuggers to load, and so are the libraries' stand-ins.
//!
//! The loader satisfies `DT_NEEDED` and `dlopen` with any loaded library of that soname. So the shim is
//! named as the driver, and empty libraries that depend on it take the other names of CUDA, HIP and OpenCL.

mod link_stubs;

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const SHIM_NAME: &str = "libcuda.so.1";
const OMPD_NAME: &str = "libompd.so";
const STAND_INS_NAME: &str = "libwarpstep_libraries.so";
/// Programs linked with the shared runtime also ask for a symbol version of this name.
const RUNTIME_NAME: &str = "libcudart.so.13";
const OTHER_NAMES: [&str; 10] = [
    RUNTIME_NAME,
    "libcudart.so",
    "libcuda.so",
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libnvidia-ml.so.1",
    "libnvidia-ml.so",
    "libamdhip64.so.6",
    "libamdhip64.so.7",
    "libamdhip64.so",
];
/// The symbol versions of OpenCL's loader.
const OPENCL_VERSIONS: [&str; 7] = ["1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0"];
/// Those of HIP's runtime are its releases.
const HIP_RELEASES: [(u32, u32); 4] = [(4, 5), (5, 7), (6, 5), (7, 15)];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in [
        "build.rs",
        "link_stubs.rs",
        "../clc",
        "../codeobject",
        "../debugfile",
        "../factorisations",
        "../libraries",
        "../ompd",
        "../shim",
        "../protocol",
        "../ptx",
        "../tensormap",
        "../texture",
        "../../Cargo.toml",
        "../../Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={input}");
    }
    let shim = out.join(SHIM_NAME);
    fs::copy(build(&out, "warpstep-shim", "shim", SHIM_NAME)?.join("libwarpstep_shim.so"), &shim)?;
    fs::copy(build(&out, "warpstep-ompd", "shim", OMPD_NAME)?.join(OMPD_NAME), out.join(OMPD_NAME))?;
    let stand_ins = build(&out, "warpstep-libraries", "libraries", STAND_INS_NAME)?;
    fs::copy(stand_ins.join(STAND_INS_NAME), out.join(STAND_INS_NAME))?;
    link_stubs::build(&out, &shim)?;
    let versions = out.join("versions");
    let opencl = OPENCL_VERSIONS.map(|version| format!("OPENCL_{version} {{ }};\n")).concat();
    let release = |(major, last)| (0..=last).map(move |minor| format!("hip_{major}.{minor} {{ }};\n"));
    let hip: String = HIP_RELEASES.into_iter().flat_map(release).collect();
    let others = format!("{RUNTIME_NAME} {{ }};\n{opencl}");
    for name in OTHER_NAMES {
        fs::write(&versions, if name.contains("hip") { &hip } else { &others })?;
        let mut link = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| OsString::from("cc")));
        link.args(["-shared", "-nostdlib", "-s", "-Wl,--no-as-needed,-z,noexecstack"]).arg(&shim);
        link.arg(format!("-Wl,-soname,{name}"))
            .args(["-Xlinker", "--version-script", "-Xlinker"])
            .arg(&versions);
        run(link.arg("-o").arg(out.join(name)))?;
    }
    let entry = |name: &&str| format!("({name:?}, include_bytes!({:?})),", out.join(name));
    let entries: String = [SHIM_NAME].iter().chain(&OTHER_NAMES).map(entry).collect();
    Ok(fs::write(out.join("preloads.rs"), format!("&[{entries}]"))?)
}

/// Cargo can't yet depend on a cdylib, so a second cargo builds it. Its folder lies beside the profiles'
/// folders, which it would otherwise wait to lock, and serves them all. The result is the library's folder.
fn build(out: &Path, package: &str, profile: &str, soname: &str) -> Result<PathBuf> {
    let folder = out.ancestors().nth(4).ok_or("OUT_DIR is not inside a target folder")?.join("preload");
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--quiet", "--package", package, "--profile", profile, "--target", &target]);
    cargo.args(["--crate-type", "cdylib"]);
    cargo.arg("--target-dir").arg(&folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    cargo.args(["--", "-C", &format!("link-arg=-Wl,-soname,{soname}")]);
    // Lints, coverage and sanitisers are for the outer build, not for a library in the user's process.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_ENCODED_RUSTFLAGS", "");
    run(&mut cargo)?;
    Ok(folder.join(target).join(profile))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} failed: {status}").into()) }
}
