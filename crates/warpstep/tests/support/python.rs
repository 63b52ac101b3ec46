//! Python programs, run in the pinned environment that has every client.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Checked, run, warpstep};

/// The interpreter that has Numba, CuPy, Triton, tinygrad, cuda-core and pytest.
pub fn python() -> &'static Path {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| xtask::python::install().unwrap());
    &PYTHON
}

/// Runs the command in `home`, and has the clients keep their caches there.
pub fn at_home<'a>(command: &'a mut Command, home: &Path) -> &'a mut Command {
    for (name, _) in std::env::vars_os() {
        let settings = ["NUMBA_", "CUPY_", "TRITON_", "PYTHON", "PYTEST_", "XDG_CACHE_"];
        if settings.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    // Byte code is shared between tests, and stays out of the checkout.
    let byte_code = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pycache");
    command.current_dir(home).env("HOME", home).env("NUMBA_CACHE_DIR", home.join("numba"));
    command.env("PYTHONPYCACHEPREFIX", byte_code)
}

/// `warpstep check OPTIONS -- python ARGS`, with empty caches.
pub fn check_python(options: &[&str], args: &[&str]) -> Checked {
    let home = tempfile::tempdir().unwrap();
    let report = home.path().join("report.json");
    let mut command = warpstep(&["check", "--json"]);
    command.arg(&report).args(options).arg("--").arg(python()).args(args);
    Checked::read(run(at_home(&mut command, home.path())), &report)
}
