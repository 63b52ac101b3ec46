//! What the debugger knows and refuses with no program running.

use engine::{Dim3, ThreadId};
use warpstep_debugger::{Breakpoint, Debugger, Error, Motion, Style};

const MODULE: &[u8] = b".version 8.0
.target sm_80
.address_size 64
.visible .entry scale()
{
    ret;
}
";

fn debugger() -> Debugger {
    let mut debugger = Debugger::new(Default::default());
    debugger
        .set_executable(|| vec![engine::debug_info(ptx::Module::parse("scale.ptx", MODULE).unwrap().into())]);
    debugger
}

#[test]
fn a_breakpoint_is_pending_unless_its_code_is_known() {
    let mut debugger = debugger();
    let mut lines_of = |place: &str| {
        let breakpoint = debugger.add_breakpoint(Breakpoint::new(place, place.parse().unwrap())).unwrap();
        Vec::from_iter(breakpoint.locations.iter().map(|location| location.ptx_line))
    };
    assert_eq!(lines_of("scale"), [6]);
    assert!(lines_of("shift").is_empty());
}

#[test]
fn errors_say_what_is_missing() {
    let mut debugger = debugger();
    let origin = Dim3 { x: 0, y: 0, z: 0 };
    assert_eq!(debugger.resume(Motion::Continue, None), Err(Error::NotRunning));
    assert_eq!(debugger.delete_breakpoint(3), Err(Error::NoSuchBreakpoint(3)));
    assert_eq!(debugger.select_frame(1), Err(Error::NoSuchFrame(1)));
    assert_eq!(
        debugger.inspector().at(ThreadId { block: origin, thread: origin }, 0).err(),
        Some(Error::NoFocus)
    );
    assert_eq!(debugger.openmp().threads().err(), Some(Error::NotRunning));
}

#[test]
fn operators_give_the_devices_results_at_the_edges() {
    let debugger = debugger();
    let inspector = debugger.inspector();
    let text = |it| inspector.evaluate(it).and_then(|value| inspector.describe(&value, Style::default()));
    for (expression, result) in [
        ("2147483647 + 1", "-2147483648"),
        ("0u - 1", "4294967295"),
        ("-7 / 2", "-3"),
        ("-7 % 2", "-1"),
        ("1 << 32", "0"),
        ("-8 >> -1", "-1"),
        ("-1 < 0u", "false"),
        ("0.0 / 0.0 != 0.0 / 0.0", "true"),
    ] {
        assert_eq!(text(expression).as_deref(), Ok(result), "{expression}");
    }
    assert_eq!(text("1 % 0").unwrap_err().to_string(), "Division by zero");
}
