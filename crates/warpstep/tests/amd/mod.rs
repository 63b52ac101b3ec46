//! AMD's instructions: their listing against LLVM's, and their meanings against the host, hardware and AMD's layouts.

mod formulas;
mod hardware;
mod matrices;
mod opcodes;
mod snippets;

use amdgpu::Target;

use crate::support::{check, hipcc, run, warpstep};

#[test]
fn compiled_code_is_listed_as_llvm_does_and_computes_what_the_host_does() {
    let targets = "gfx90a,gfx942,gfx1100,gfx1201";
    let program = hipcc("amd/same_source.hip", targets, &["-O2", "-w", "-ffp-contract=off"]);
    let folder = tempfile::tempdir().unwrap();
    for target in Target::ALL {
        let ran = check(&["--arch", target.name()], &program, &[]).ran.exits(0);
        assert_eq!(ran.stdout, "0 of 120 differ\n", "{target}");

        // Its launches are too short to be compiled unasked. The two back ends take turns.
        let mut compiled = warpstep(&["run", "--arch", target.name(), "--"]);
        compiled.envs(matches!(target, Target::Gfx90a | Target::Gfx1100).then_some(("WARPSTEP_ISA", "avx2")));
        assert_eq!(
            run(compiled.arg(&program).env("WARPSTEP_NATIVE", "always")).exits(0).stdout,
            ran.stdout,
            "{target}"
        );

        let object = folder.path().join(target.name());
        let mut inspect = warpstep(&["inspect", "--emit", "code-object", "--arch", target.name()]);
        std::fs::write(&object, inspect.arg(&program).output().unwrap().stdout).unwrap();
        let (listed, count) = xtask::listing::compare(&object).unwrap();
        assert!(listed == target && count > 5000, "{listed}: {count}");
    }
}
