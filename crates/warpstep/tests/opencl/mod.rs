//! OpenCL's host API and its checks, through programs built against Khronos's headers and a real loader.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Checked, Ran, compile, fixture, run, warpstep};

/// `main.cpp`, which runs the scenario that it is given and checks its own results.
fn scenarios() -> PathBuf {
    let flags = ["-std=c++17", "-g", "-pthread"];
    compile("opencl", Command::new("g++").args(flags).arg(fixture("opencl/main.cpp")).arg("-lOpenCL"))
}

fn example() -> PathBuf {
    compile(
        "reverse",
        Command::new("cc").arg("-g").arg(xtask::root().join("examples/reverse.c")).arg("-lOpenCL"),
    )
}

/// In the folder that holds `kernels.cl`.
fn scenario(options: &[&str], args: &[&str]) -> Ran {
    run(warpstep(options).arg("--").arg(scenarios()).args(args).current_dir(fixture("opencl")))
}

fn checked(name: &str) -> Checked {
    let report = tempfile::NamedTempFile::new().unwrap();
    Checked::read(scenario(&["check", "--json", report.path().to_str().unwrap()], &[name]), report.path())
}

/// The one finding of a scenario.
fn finding(name: &str) -> Value {
    let checked = checked(name);
    assert_eq!((checked.ran.status, checked.findings().len()), (1, 1), "{name}: {:#?}", checked.ran);
    checked.findings()[0].clone()
}

macro_rules! correct_programs {
    ($($test:ident: $($name:literal)+;)*) => {$(
        #[test]
        fn $test() {
            for name in [$($name),+] {
                scenario(&["run"], &[name]).exits(0);
                // Most of these make bad calls on purpose, to see the error codes.
                let checked = checked(name);
                let alarms = checked.findings().iter().filter(|finding| finding["kind"] != "api-error");
                assert_eq!((alarms.count(), &checked.report["exit_status"]), (0, &json!(0)), "{:#?}", checked.ran);
            }
        }
    )*};
}

correct_programs! {
    buffers_are_copied_filled_and_mapped: "buffers" "rectangles" "mapping" "components" "lifetimes";
    events_order_commands: "user_events" "cancelling" "out_of_order" "callbacks" "profiling";
    threads_and_children_can_call: "threads" "forking";
    images_are_copied_filled_and_sampled: "images" "image_shapes" "image_fills";
    programs_are_built_and_launched: "linking" "build_errors" "argument_info" "launches";
}

#[test]
fn components_are_stored_singly_without_optimisation_too() {
    scenario(&["check", "--build-options", "-cl-opt-disable"], &["components"]).exits(0);
}

#[test]
fn a_bad_access_names_the_buffer_the_work_item_and_the_file() {
    for (name, kind, work_item, message) in [
        ("overrun", "out-of-bounds", 63, "write of 4 bytes just past the end of the 252-byte buffer `to`"),
        ("sub_buffer_overrun", "out-of-bounds", 31, "just past the end of the 124-byte buffer `from`"),
        ("overrun_into_argument", "out-of-bounds", 32, "just past the end of the 128-byte buffer `from`"),
        ("read_only", "read-only", 0, "to the 32-byte buffer `to`, which is read-only"),
        ("read_only_part", "read-only", 0, "to the 128-byte buffer `to`, which is read-only"),
        ("write_only", "write-only", 0, "from the 32-byte buffer `from`, which is write-only"),
        ("read_while_mapped", "mapped-buffer", 12, "read of 4 bytes in a part of the 64-byte buffer `from`"),
        ("write_while_mapped", "mapped-buffer", 0, "write of 4 bytes in a part of the 32-byte buffer `to`"),
        ("released_argument", "use-after-free", 0, "in the 4-byte buffer that was freed"),
    ] {
        let finding = finding(name);
        assert_eq!(
            (&finding["kind"], &finding["global_id"]),
            (&json!(kind), &json!([work_item, 0, 0])),
            "{name}"
        );
        assert!(finding["message"].as_str().unwrap().contains(message), "{finding:#}");
        let place = &finding["locations"][0];
        assert_eq!((&place["file"], &place["line"]), (&json!(fixture("opencl/kernels.cl")), &json!(7)));
    }
}

#[test]
fn only_the_mapped_bytes_are_out_of_reach() {
    assert_eq!(finding("read_while_mapped")["count"], 2);
    assert_eq!(finding("write_while_mapped")["count"], 1);
}

#[test]
fn each_local_argument_has_its_own_bounds() {
    let message = "write of 4 bytes just past the end of the 12-byte __local argument `first`";
    assert_eq!(checked("local_overrun").findings()[0]["message"], message);
}

#[test]
fn every_work_item_must_reach_a_barrier() {
    let finding = finding("early_return");
    assert_eq!(finding["kind"], "barrier-divergence");
    assert!(finding["message"].as_str().unwrap().contains("work-group"), "{finding:#}");
}

#[test]
fn an_out_of_order_queue_orders_nothing() {
    assert_eq!(finding("unordered")["kind"], "race");
}

#[test]
fn run_treats_accesses_as_a_gpu_does() {
    let faulted = scenario(&["run"], &["fault"]).exits(0);
    assert!(faulted.stderr.contains("kernels.cl:3: out-of-bounds"), "{faulted:#?}");
    for name in ["read_only", "write_only", "read_while_mapped", "sub_buffer_overrun"] {
        assert_eq!(scenario(&["run"], &[name]).exits(0).stderr, "");
    }
}

#[test]
fn options_shape_the_device() {
    let options = ["run", "--max-wgsize", "16", "--local-mem-size", "128", "--global-mem-size", "4096"];
    assert_eq!(scenario(&options, &["limits"]).exits(0).stdout, "16 128 4096\n");
    assert_eq!(scenario(&["run", "--quick"], &["groups"]).exits(0).stdout, "11000011");
    assert!(scenario(&["run", "--max-wgsize", "1025"], &["groups"]).exits(125).stderr.contains("1024"));
    assert!(scenario(&["debug", "--max-wgsize=0"], &["groups"]).exits(125).stderr.contains("1024"));
}

#[test]
fn a_kept_binary_is_built_again_for_new_options_and_for_the_debugger() {
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("binary");
    let args = ["kept_binary", binary.to_str().unwrap()];
    assert_eq!(scenario(&["run"], &args).exits(0).stdout, "1\n");
    assert_eq!(scenario(&["run", "--build-options", "-DN=2"], &args).exits(0).stdout, "2\n");
    let commands = ["-ex", "break program.cl:6", "-ex", "run", "-ex", "print n"];
    let debugged =
        scenario(&[&["debug", "-batch", "--build-options", "-DN=3"][..], &commands].concat(), &args);
    assert!(debugged.stdout.ends_with("$1 = 3\n"), "{debugged:#?}");
}

#[test]
fn without_clang_one_message_says_what_to_install() {
    let home = tempfile::tempdir().unwrap();
    let mut bare = warpstep(&["run", "--"]);
    let ran = run(bare.arg(example()).env("PATH", "/nowhere").env("XDG_CACHE_HOME", home.path())).exits(125);
    assert!(ran.stderr.contains("clang-22") && ran.stderr.lines().count() == 1, "{ran:#?}");
}

#[test]
fn the_example_shows_source_that_was_only_a_string() {
    const LINE: &str = "values[get_global_id(0)] = tile[n - i];";
    let report = run(warpstep(&["check", "--"]).arg(example())).exits(1).stderr;
    let manual = std::fs::read_to_string(xtask::root().join("docs/guides/clients/opencl.md")).unwrap();
    for line in report.lines().filter(|line| line.starts_with("error") || line.contains(" | ")) {
        assert!(manual.contains(line), "the manual lacks {line:?}");
    }
    assert!(report.contains(LINE) && report.contains("__local argument `tile`"), "{report}");
    let commands = ["debug", "-batch", "-ex", "run", "-ex", "list", "-ex", "print n - i"];
    let transcript = run(warpstep(&commands).arg(example())).stdout;
    assert!(transcript.ends_with(&format!("5\t  {LINE}\n6\t}}\n$1 = 64\n")), "{transcript}");
}

#[test]
fn a_library_opened_at_run_time_has_one_platform_with_one_gpu() {
    let program = compile("opened", Command::new("cc").arg(fixture("opencl/opened.c")));
    let loader = run(Command::new("cc").arg("-print-file-name=libOpenCL.so")).stdout;
    for library in ["libOpenCL.so", "libOpenCL.so.1", loader.trim()] {
        assert_eq!(
            run(warpstep(&["run", "--"]).arg(&program).arg(library)).exits(0).stdout,
            "1 warpstep 1 0\n"
        );
    }
}

#[test]
fn clinfo_has_an_answer_to_every_query() {
    let listed = run(&mut warpstep(&["run", "--", "clinfo"])).exits(0);
    assert!(listed.stdout.contains("OpenCL 3.0 warpstep"), "{listed:#?}");
    // It puts each failed query and each answer of the wrong size between angle brackets.
    assert!(!listed.stdout.contains('<') && listed.stderr.is_empty(), "{listed:#?}");
}
