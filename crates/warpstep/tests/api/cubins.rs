//! Cubins from NVIDIA's run-time compilers.

use std::fs;

use crate::support::{Checked, nvcc, run, toolkit, warpstep};

const PUT: &str = "__device__ void put(int *out, int i) {\n  out[i] = 14 * i;\n}\n";

#[test]
fn a_cubin_runs_with_its_lines_in_a_later_process() {
    let folder = format!("-rpath={}", toolkit().libraries().display());
    // With `-z now` the program is bound to the libraries before the shim sees them.
    let linker = ["-l:libnvrtc.so.13", "-l:libnvJitLink.so.13", "-z,now", &folder].join(",");
    let (program, home) = (nvcc("api/cubins.cpp", &["-Xlinker", &linker]), tempfile::tempdir().unwrap());
    fs::write(home.path().join("put.cu"), PUT).unwrap();
    let check = |argument: &str| {
        let mut command = warpstep(&["check", "--json", "report.json", "--"]);
        command.arg(&program).arg(argument).current_dir(&home).env("XDG_CACHE_HOME", home.path());
        Checked::read(run(&mut command), &home.path().join("report.json"))
    };
    check("make").ran.exits(0);
    for (cubin, file) in
        [("whole", "unit.cu"), ("linked", "put.cu"), ("mixed", "put.cu"), ("optimised", "put.cu")]
    {
        let checked = check(cubin);
        let [finding] = checked.findings() else { panic!("{cubin}: {:#?}", checked.ran) };
        let place = &finding["locations"][0];
        assert!(place["file"].as_str().unwrap().ends_with(file), "{cubin}: {place}");
        assert!(checked.ran.stderr.contains("2 |   out[i] = 14 * i;"), "{cubin}: {}", checked.ran.stderr);
        assert_eq!(checked.ran.stdout, "42\n");
    }
}
