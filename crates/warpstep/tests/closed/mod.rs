//! Libraries that have only machine code. NVIDIA's own are too large to install here, so a small one takes
//! their names, built in each of the ways in which they are.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Ran, compile, fixture, nvcc, python, run, warpstep};

const MACHINE_CODE: [&str; 3] = ["-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_80,code=sm_80"];

fn with_shared_runtime() -> PathBuf {
    nvcc("closed/library.cu", &[&MACHINE_CODE[..], &["-cudart=shared"]].concat())
}

fn call(library: &Path, file: &str, functions: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(library, folder.path().join(file)).unwrap();
    let caller = compile("caller", Command::new("cc").arg(fixture("closed/caller.c")).arg("-ldl"));
    run(warpstep(&["check", "--"]).arg(caller).arg(folder.path().join(file)).args(functions))
}

#[track_caller]
fn assert_stops(library: &Path, file: &str, function: &str, name: &str) {
    let ran = call(library, file, &["version", function]).exits(125);
    assert_eq!(ran.stdout, "7\n");
    assert!(ran.stderr.contains(&format!("the program reached {name} (/")), "{ran:#?}");
}

#[test]
fn a_library_with_a_stripped_runtime_loads_and_is_named_when_used() {
    let library = nvcc("closed/library.cu", &[&MACHINE_CODE[..], &["-Xlinker=-s"]].concat());
    assert_eq!(call(&library, "libcublas.so.13", &["version"]).exits(0).stdout, "7\n");
    for (file, name) in [
        ("libcublas.so.13", "cuBLAS"),
        ("libcublasLt-0a1b2c3d.so.13", "cuBLASLt"),
        ("libcudnn_graph.so.9", "cuDNN"),
        ("libcufft.so.12", "cuFFT"),
        ("libcusolver.so.12", "cuSOLVER"),
        ("libnccl.so.2", "NCCL"),
    ] {
        assert_stops(&library, file, "launch", name);
    }
}

#[test]
fn a_library_that_shares_the_runtime_is_named_when_its_code_is_needed() {
    let library = with_shared_runtime();
    assert_stops(&library, "libtorch_cuda.so", "launch", "PyTorch's own kernels");
    assert_stops(&library, "libcusparse.so.12", "launch", "cuSPARSE");
    assert_stops(&library, "libcurand.so.10", "load", "cuRAND");

    // The user's own library can be built again, and may have a fallback for code that it loads.
    let own = call(&library, "libmine.so", &["load", "launch"]).exits(125);
    assert!(own.stdout == "1\n" && own.stderr.contains("which keeps the PTX"), "{own:#?}");
}

#[test]
fn a_python_program_is_told_which_of_its_lines_reached_the_library() {
    let folder = tempfile::tempdir().unwrap();
    let (library, script) = (folder.path().join("libcufft.so.12"), folder.path().join("spectrum.py"));
    std::fs::copy(with_shared_runtime(), &library).unwrap();
    std::fs::write(&script, "import ctypes, sys\nfft = ctypes.CDLL(sys.argv[1])\nfft.launch()\n").unwrap();
    let ran = run(warpstep(&["run", "--"]).arg(python()).arg(&script).arg(library)).exits(125);
    assert!(ran.stderr.contains("reached cuFFT") && ran.stderr.contains("spectrum.py:3: "), "{ran:#?}");
}

#[test]
fn a_library_that_is_linked_statically_is_known_by_its_symbols() {
    assert_stops(&nvcc("closed/library.cu", &MACHINE_CODE), "libmine.so", "cublasCreate_v2", "cuBLAS");
}
