//! JAX and Warp, unmodified. They are large downloads, so `cargo xtask frameworks` runs these.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::support::{Checked, at_home, fixture, run, warpstep};

fn script(client: &str) -> PathBuf {
    fixture(format!("frameworks/{client}_kernels.py"))
}

fn check_at(home: &Path, script: &Path, scenario: &str) -> Checked {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| xtask::python::install_frameworks().unwrap());
    let mut command = warpstep(&["check", "--json", "report.json", "--"]);
    command.arg(&*PYTHON).arg(script).arg(scenario).env_remove("JAX_PLATFORMS").env_remove("XLA_FLAGS");
    Checked::read(run(at_home(&mut command, home)), &home.join("report.json"))
}

fn check(client: &str, scenario: &str) -> Checked {
    check_at(tempfile::tempdir().unwrap().path(), &script(client), scenario)
}

/// Each finding's kind, and the mark on the line where it is shown.
fn findings(checked: &Checked, script: &Path) -> Vec<String> {
    let text = fs::read_to_string(script).unwrap();
    let describe = |finding: &serde_json::Value| {
        let place = &finding["locations"][0];
        assert_eq!(place["file"], script.to_str().unwrap(), "{}", checked.ran.stderr);
        let line = text.lines().nth(place["line"].as_u64().unwrap() as usize - 1).unwrap();
        format!("{}, {}", finding["kind"].as_str().unwrap(), line.rsplit("  # ").next().unwrap())
    };
    checked.findings().iter().map(describe).collect()
}

#[test]
#[ignore = "cargo xtask frameworks"]
fn each_computes_on_the_device_what_the_cpu_does() {
    for client in ["jax", "warp"] {
        let ran = check(client, "correct").ran.exits(0);
        assert!(ran.stdout.ends_with("correct\n") && ran.stderr == "warpstep: no findings\n", "{ran:#?}");
    }
}

#[test]
#[ignore = "cargo xtask frameworks"]
fn an_overrun_in_a_pallas_kernel_is_found_in_spite_of_jaxs_pool() {
    assert_eq!(findings(&check("jax", "bugs"), &script("jax")), ["out-of-bounds, bug: shift"]);
}

#[test]
#[ignore = "cargo xtask frameworks"]
fn warp_bugs_are_found_at_python_lines_that_may_have_moved() {
    let home = tempfile::tempdir().unwrap();
    let (copy, text) = (home.path().join("kernels.py"), fs::read_to_string(script("warp")).unwrap());
    for preamble in ["", "\n\n"] {
        fs::write(&copy, format!("{preamble}{text}")).unwrap();
        let expected = [
            "out-of-bounds, bug: shift",
            "race, bug: count",
            "uninitialized, bug: sum",
            "use-after-free, bug: freed",
        ];
        assert_eq!(findings(&check_at(home.path(), &copy, "bugs"), &copy), expected);
    }
}

#[test]
#[ignore = "cargo xtask frameworks"]
fn what_needs_warps_own_kernels_is_named() {
    let ran = check("warp", "grid").ran.exits(125);
    let named = ran.stderr.lines().find(|line| line.contains("reached Warp's `wp_hash_grid_create_device`"));
    assert!(named.is_some_and(|line| line.contains(&format!("{}:", script("warp").display()))), "{ran:#?}");
}
