//! Host code at the prompt. Each script must give the same transcript under GDB and under LLDB.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::debug::steady;
use crate::support::{Running, Terminal, compile, fixture, nvcc, run, warpstep};

const DEBUGGERS: [&str; 2] = ["gdb", "lldb"];

pub fn program() -> PathBuf {
    nvcc("host/program.cu", &["-g", "-G"])
}

/// A session whose two streams are one, started through `wrapper` if there is one.
fn session(wrapper: Option<PathBuf>, options: &[&str], commands: &[&str]) -> Command {
    let mut debug = Command::new("/bin/sh");
    debug.args(["-c", "exec \"$@\" 2>&1", "sh"]).args(wrapper).arg(warpstep(&[]).get_program());
    debug.args(["debug", "-batch"]).args(options).current_dir(fixture("host"));
    debug.args(commands.iter().flat_map(|command| ["-ex", command])).arg(program());
    debug
}

fn check_script(name: &str) {
    let library = || nvcc("host/library.cu", &["-g", "-G", "-shared", "-Xcompiler", "-fPIC"]);
    let script = std::fs::read_to_string(fixture(format!("host/{name}.gdb"))).unwrap();
    let echoed = |line: &str| {
        [format!("echo {}{line}\\n", if line.starts_with('#') { "" } else { "(warpstep) " }), line.to_owned()]
    };
    let commands: Vec<String> = script.lines().flat_map(echoed).collect();
    let commands: Vec<&str> = commands.iter().map(String::as_str).collect();
    for debugger in DEBUGGERS {
        let mut debug = session(None, &["--host-debugger", debugger], &commands);
        debug.envs(script.contains("$LIBRARY").then(|| ("LIBRARY", library())));
        let transcript = steady(&run(&mut debug).stdout).replace(fixture("host/").to_str().unwrap(), "");
        let transcript = transcript.replace(program().to_str().unwrap(), "PROGRAM");
        insta::with_settings!({snapshot_path => ".", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::allow_duplicates!(insta::assert_snapshot!(name, transcript));
        });
    }
}

macro_rules! scripts {
    ($($name:ident)*) => { $(#[test] fn $name() { check_script(stringify!($name)) })* };
}

scripts!(stepping frames breakpoints crashes);

#[track_caller]
fn assert_in_order(mut transcript: &str, parts: &[&str]) {
    for part in parts {
        transcript = transcript.split_once(part).unwrap_or_else(|| panic!("no `{part}` in:\n{transcript}")).1;
    }
}

#[test]
fn errors_and_odd_text_leave_the_session_whole() {
    for debugger in DEBUGGERS {
        let commands = [
            "break launch if no_such_name",
            "run",
            "print out[2000]",
            "print sizeof \"a\\\" \\\\\"",
            "print 1\n-gdb-exit",
            "print `quit",
            "x/1dw &base",
            "ptype Point",
            "print base",
            "delete",
            "run overflow",
            "frame 900",
            "run abort",
            "backtrace",
            "continue",
        ];
        let shown = run(&mut session(None, &["--host-debugger", debugger], &commands)).exits(0).stdout;
        let parts = [
            "Breakpoint 1, launch (",
            "Cannot access memory",
            "$1 = 5",
            "syntax error",
            "syntax error",
            "10",
            "float y;",
            "$2 = 10",
        ];
        assert_in_order(&shown, &parts);
        assert_in_order(
            &shown,
            &[
                "received signal SIGSEGV",
                "#900 ",
                "in recurse (",
                "received signal SIGABRT",
                "abort",
                " in main (",
                "terminated with signal SIGABRT",
            ],
        );
    }
}

#[test]
fn ctrl_c_stops_host_code_and_a_call_that_never_returns() {
    for debugger in DEBUGGERS {
        let mut debug = warpstep(&["debug", "-q", "--host-debugger", debugger, "-ex", "run", "--args"]);
        debug.arg(program()).arg("spin").env("TERM", "dumb").env("NO_COLOR", "1");
        let mut terminal = Terminal::start(debug);
        let mut exchange = |keys: &str, effects: &[&str]| {
            terminal.type_keys(keys);
            effects.iter().for_each(|effect| terminal.skip_past(effect));
        };
        exchange("", &["spinning"]);
        exchange("\x03", &["received signal SIGINT", "(warpstep) "]);
        exchange("backtrace\r", &["in spin ()", "in main (", "(warpstep) "]);
        // This time the host debugger is attached already.
        exchange("continue\r", &["Continuing."]);
        std::thread::sleep(Duration::from_millis(200));
        exchange("\x03", &["received signal SIGINT", "(warpstep) "]);
        exchange("up 99\r", &["in main (", "(warpstep) "]);
        exchange("call spin()\r", &["spinning"]);
        exchange("\x03", &["(warpstep) "]);
        exchange("print origin.x\r", &["= 1403"]);
    }
}

const DEVICE_SESSION: [&str; 7] =
    ["break main", "break fill", "run", "print base", "backtrace", "delete", "run crash"];

#[test]
fn kernels_are_debugged_without_a_host_debugger() {
    let empty = tempfile::tempdir().unwrap();
    let shown = run(session(None, &[], &DEVICE_SESSION).env("PATH", empty.path())).exits(0).stdout;
    let why = "Host code can't be debugged: neither gdb nor lldb-dap is on PATH.";
    assert_in_order(
        &shown,
        &[why, "hit Breakpoint 2, fill", "$1 = 10", "#0  fill", why, "terminated with signal SIGSEGV"],
    );
}

#[test]
fn kernels_are_debugged_without_ptrace() {
    let wrapper = compile("no_ptrace", Command::new("cc").arg(fixture("host/no_ptrace.c")));
    for debugger in DEBUGGERS {
        let mut debug = session(Some(wrapper.clone()), &["--host-debugger", debugger], &DEVICE_SESSION);
        let (shown, why) = (run(&mut debug).exits(0).stdout, "It needs ptrace");
        assert_in_order(
            &shown,
            &[
                why,
                "hit Breakpoint 2, fill",
                "$1 = 10",
                "#0  fill",
                why,
                why,
                "terminated with signal SIGSEGV",
            ],
        );
    }
}

/// The live processes that have this in their environment, by name.
fn marked(mark: &str) -> Vec<String> {
    let is_marked = |process: &PathBuf| {
        std::fs::read(process.join("environ"))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(mark))
    };
    let processes = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    processes
        .filter(is_marked)
        .filter_map(|process| std::fs::read_to_string(process.join("comm")).ok())
        .collect()
}

#[test]
fn the_host_debugger_starts_late_and_never_outlives_the_session() {
    for (debugger, is_killed) in
        DEBUGGERS.into_iter().flat_map(|debugger| [(debugger, false), (debugger, true)])
    {
        let mark = format!("{}-{debugger}-{is_killed}", std::process::id());
        let mut debug = warpstep(&["debug", "-q", "--host-debugger", debugger]);
        let mut running = Running::start(debug.arg(program()).env("SESSION_MARK", &mark));
        let mut has_debugger_after = |commands: &str, last: &str| {
            running.send(commands);
            while !running.line().contains(last) {}
            marked(&mark).iter().any(|name| name.starts_with(debugger))
        };
        assert!(!has_debugger_after("break fill\nbreak not_yet_loaded\nrun\nnext\nprint i\n", "$1 = 0"));
        assert!(has_debugger_after("backtrace\n", " in main ("));
        if is_killed {
            running.signal(Signal::KILL);
        } else {
            running.send("quit\n");
        }
        running.finish();
        let deadline = Instant::now() + Duration::from_secs(30);
        while !marked(&mark).is_empty() {
            assert!(Instant::now() < deadline, "{:?} outlived the session", marked(&mark));
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

#[test]
fn a_script_may_start_the_program() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("naïve start.sh");
    std::fs::write(&script, "#!/bin/sh\nls / >/dev/null\n\"$1\"\necho after\n").unwrap();
    std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    for debugger in DEBUGGERS {
        let mut debug = warpstep(&["debug", "-batch", "--host-debugger", debugger]);
        debug.args(["tbreak launch", "run", "print base", "continue"].iter().flat_map(|line| ["-ex", line]));
        let shown = run(debug.arg("--args").arg(&script).arg(program())).exits(0).stdout;
        assert_in_order(
            &shown,
            &["breakpoint 1, launch (", "$1 = 10", "total 1403", "after", "exited normally"],
        );
    }
}

#[test]
fn a_program_that_is_killed_while_stopped_just_ends() {
    for debugger in DEBUGGERS {
        let mark = format!("{}-{debugger}-victim", std::process::id());
        let mut debug = warpstep(&["debug", "-q", "--host-debugger", debugger]);
        let mut running = Running::start(debug.arg(program()).env("SESSION_MARK", &mark));
        running.send("break launch\nrun\nprint (int)getpid()\n");
        let line = std::iter::repeat_with(|| running.line()).find(|line| line.contains("$1 = ")).unwrap();
        let process = line.rsplit(' ').next().unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(process).unwrap(), Signal::KILL).unwrap();
        while marked(&mark).iter().any(|name| name.starts_with("program")) {
            std::thread::sleep(Duration::from_millis(20));
        }
        running.send("next\ncontinue\n");
        let ran = running.finish().exits(0);
        assert!(ran.stdout.contains("terminated with signal SIGKILL"), "{ran:?}");
    }
}
