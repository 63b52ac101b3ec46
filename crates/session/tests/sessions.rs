//! The library at its own interface. A shell is the program, so no compiler and no shim is needed.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use debugger::{Event, Exit, Motion, Reason};
use engine::{Checks, Mode};
use warpstep_session::batch::{self, Monitor, Process, ProcessMonitor, Shard};
use warpstep_session::debug::{self, Arguments, Cause, Progress, find_program};
use warpstep_session::{DeviceChoice, Ending, Error, Installation, isa, recordings};

static BARE: Installation = Installation {
    preloads: &[],
    stand_ins: &[],
    ompd: b"the OMPD library",
    tools: || Some("/tools".into()),
    abort: |error| panic!("{error}"),
};

#[derive(Default)]
struct Starts(AtomicUsize);

impl Monitor for Starts {
    fn started(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn watch(&self, process: Process) -> Box<dyn ProcessMonitor + '_> {
        panic!("a shell uses no device, but {process:?} came");
    }
}

/// With how many times the monitor heard of a start.
fn run(program: &str, script: &str) -> (Result<Ending, Error>, usize) {
    let device = device::Config {
        sources: Default::default(),
        engine: isa::engine_options(Mode::Check, Checks::USUAL).unwrap(),
        log_calls: false,
        leak_check: false,
        leftovers: Default::default(),
        settings: DeviceChoice::default().settings(),
    };
    let jobs = NonZeroUsize::MIN;
    let session = batch::Session { installation: &BARE, device, jobs, timeout: None, relays_signals: false };
    let (mut command, starts) = (Command::new(program), Arc::new(Starts::default()));
    command.args(["-c", script]);
    (session.run(command, starts.clone()), starts.0.load(Relaxed))
}

fn debug_shell(script: &str, interrupt: Arc<AtomicBool>) -> debug::Session {
    let mut session = debug::Session::new(&BARE, interrupt, |error| panic!("{error}"));
    session.load_program(find_program(Path::new("sh")).unwrap());
    session.arguments = Arguments::Words(vec!["-c".into(), script.into()]);
    session
}

#[test]
fn a_run_gives_its_programs_ending() {
    assert!(matches!(run("sh", "exit 3"), (Ok(Ending::Exited(3)), 1)));
    assert!(matches!(run("sh", "kill -KILL $$"), (Ok(Ending::Killed(9)), 1)));
    assert!(matches!(run("./no-such-program", ""), (Err(Error::CannotRun { .. }), 0)));
}

#[test]
fn a_program_gets_what_the_installation_has() {
    let library = protocol::OMPD_VARIABLE;
    let script =
        format!(r#"[ "$(cat ${library})" = "the OMPD library" ] && [ "${{PATH%%:*}}" = /tools/bin ]"#);
    assert_eq!(run("sh", &script).0.unwrap(), Ending::Exited(0));
}

#[test]
fn shards_have_each_launch_once() {
    for (total, count) in [(0, 1), (1, 4), (10, 3), (12, 4)] {
        let all: Vec<u64> = (1..=count).flat_map(|index| Shard { index, count }.launches(total)).collect();
        assert_eq!(all, Vec::from_iter(0..=total));
    }
}

#[test]
fn only_the_memory_of_a_recordings_device_can_be_chosen() {
    let recorded = DeviceChoice { count: Some(2), ..DeviceChoice::default() }.settings();
    let small =
        DeviceChoice { memory_bytes: Some(4096), ..DeviceChoice::default() }.adopt(&recorded).unwrap();
    assert_eq!((small.memory_bytes, small.devices), (4096, Some(2)));
    let more = DeviceChoice { count: Some(3), ..DeviceChoice::default() }.adopt(&recorded);
    assert!(matches!(more, Err(Error::RecordedDevice("--devices"))));
}

#[test]
fn each_kind_of_wrong_file_has_its_error() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app");
    assert!(matches!(find_program(&file), Err(Error::NoSuchProgram { .. })));
    assert!(matches!(find_program(folder.path()), Err(Error::NotAProgram(_))));
    std::fs::write(&file, "").unwrap();
    assert!(matches!(recordings::recognise(&file), Err(Error::EmptyFile(_))));
    let mut unloaded = debug::Session::new(&BARE, Arc::default(), drop);
    assert!(matches!(unloaded.start(), Err(Error::NothingLoaded)));
}

#[test]
fn two_debug_sessions_share_a_thread() {
    let mut sessions = [4, 5].map(|code| (code, debug_shell(&format!("exit {code}"), Arc::default())));
    sessions.iter_mut().for_each(|(_, session)| session.start().unwrap());
    for (code, session) in &mut sessions {
        assert!(matches!(session.take_progress(), Some(Progress::Running)));
        assert!(matches!(session.wait(), Ok(Event::Exited(exit)) if exit == Exit::Code(*code)));
        assert!(matches!(session.take_progress(), Some(Progress::Exited(_))));
        assert!(matches!(session.resume(Motion::Continue, None), Err(Error::Debugger(_))));
    }
}

#[test]
fn an_interrupt_holds_host_code_until_it_is_resumed() {
    let (interrupt, folder) = (Arc::<AtomicBool>::default(), tempfile::tempdir().unwrap());
    let flag = folder.path().join("flag");
    let script = format!("until [ -e '{}' ]; do sleep 0.01; done; exit 7", flag.display());
    let mut session = debug_shell(&script, interrupt.clone());
    session.start().unwrap();
    interrupt.store(true, Relaxed);
    assert!(matches!(session.wait(), Ok(Event::Stopped(Reason::Interrupted))));
    assert!(matches!(session.take_progress(), Some(Progress::Stopped(Cause::Pause))));

    // The signal takes a moment to arrive.
    let status = || std::fs::read_to_string(format!("/proc/{}/status", session.pid().unwrap())).unwrap();
    let pause = |_| std::thread::sleep(std::time::Duration::from_millis(10));
    assert!((0..6000).map(pause).any(|()| status().contains("T (stopped)")), "{}", status());

    std::fs::write(flag, "").unwrap();
    session.debugger.take_interrupt();
    session.resume(Motion::Continue, None).unwrap();
    assert!(matches!(session.wait(), Ok(Event::Exited(Exit::Code(7)))));
}
