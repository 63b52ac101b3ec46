//! Programs that GCC offloads with OpenMP and OpenACC, through its own libgomp.

mod manual;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Checked, check, compile, fixture, offloaded, run, warpstep};

/// A file of scenarios with its compiler and flags.
type Sample = (&'static str, &'static str, &'static [&'static str]);

const PLAIN: Sample = ("gcc-12", "openmp/mistakes.c", &["-O0"]);
const OPTIMISED: Sample = ("gcc-12", "openmp/mistakes.c", &["-O2"]);
const CLASSES: Sample = ("g++-12", "openmp/classes.cpp", &["-O1"]);
const FORTRAN: Sample = ("gfortran-12", "openmp/arrays.F90", &["-O0"]);
const OPENACC: Sample = ("gcc-12", "openmp/acc.c", &["-O2", "-fopenacc"]);

const LIBRARIES: &[&str] = &["-foffload-options=-lm -latomic", "-lm"];

fn build((compiler, source, flags): Sample, more: &[&str]) -> PathBuf {
    offloaded(compiler, source, &[flags, more, LIBRARIES].concat())
}

fn lines(source: &str) -> Vec<(u64, String)> {
    (1..).zip(std::fs::read_to_string(fixture(source)).unwrap().lines().map(str::to_owned)).collect()
}

/// The line and the kind of each comment that reads `name: kind`, in the code that the flags compile.
fn marks((_, source, flags): Sample) -> BTreeSet<(u64, String)> {
    let mut is_left_out = false;
    let mark = |(number, line): (u64, String)| {
        is_left_out =
            is_left_out && line != "#endif" || line == "#ifdef __OPTIMIZE__" && flags.contains(&"-O0");
        let (_, comment) = line.split_once("  // ").or(line.split_once("  ! "))?;
        (!is_left_out).then(|| (number, comment.split_once(": ").unwrap().1.to_owned()))
    };
    lines(source).into_iter().filter_map(mark).collect()
}

fn line_of(source: &str, text: &str) -> u64 {
    lines(source).into_iter().find(|(_, line)| line.contains(text)).unwrap().0
}

fn assert_clean(program: &Path, options: &[&str]) {
    let checked = check(options, program, &[]);
    let headline = checked.ran.stderr.lines().rfind(|line| !line.starts_with("  note: "));
    assert_eq!(headline, Some("warpstep: no findings"), "{}", checked.ran.stderr);
    assert!(!checked.ran.stderr.contains("no target region"), "{}", checked.ran.stderr);
    assert_eq!(checked.ran.status, 0, "{:#?}", checked.ran);
}

fn finds_each_mistake_and_accepts_its_fix(sample: Sample) {
    let checked = check(&[], build(sample, &[]), &[]);
    let mut found = BTreeSet::new();
    for finding in checked.findings() {
        let place = &finding["locations"][0];
        assert!(place["file"].as_str().unwrap().ends_with(sample.1), "{finding:#}");
        assert!(finding["help"].is_string(), "{finding:#}");
        let is_new =
            found.insert((place["line"].as_u64().unwrap(), finding["kind"].as_str().unwrap().to_owned()));
        assert!(is_new || finding["kind"] != "race", "one race is told twice: {finding:#}");
    }
    assert_eq!(found, marks(sample), "{}", checked.ran.stderr);
    assert_clean(&build(sample, &["-DFIXED"]), &["--leak-check"]);
}

macro_rules! mistakes {
    ($($name:ident $sample:ident,)*) => {$(
        #[test]
        fn $name() {
            finds_each_mistake_and_accepts_its_fix($sample);
        }
    )*};
}

mistakes! {
    mistakes_in_plain_c PLAIN,
    mistakes_in_optimised_c OPTIMISED,
    mistakes_in_cpp CLASSES,
    mistakes_in_fortran FORTRAN,
    mistakes_in_openacc OPENACC,
}

#[test]
fn what_openmp_orders_is_no_race() {
    for level in ["-O0", "-O2"] {
        let program = build(("gcc-12", "openmp/correct.c", &[]), &[level]);
        assert_clean(&program, &[]);
        assert_clean(&program, &["--seed", "1"]);
        let summary = check(&[], &program, &["tasks"]).ran.stderr;
        let line = line_of("openmp/correct.c", "SCENARIO(tasks)") + 2;
        assert!(summary.contains(&format!("correct.c:{line}: libgomp woke more threads")), "{summary}");
        let ran = run(warpstep(&["run", "--"]).arg(&program));
        assert_eq!((ran.status, &*ran.stderr), (0, ""));
    }
}

fn only(checked: &Checked) -> &Value {
    let [finding] = checked.findings() else { panic!("{}", checked.ran.stderr) };
    finding
}

fn line_as(finding: &Value, role: &str) -> u64 {
    let mut places = finding["locations"].as_array().unwrap().iter();
    places.find(|place| place["role"] == role).unwrap()["line"].as_u64().unwrap()
}

#[test]
fn a_race_names_its_level_of_parallelism() {
    for (sample, scenario, one, other, clause) in [
        (OPTIMISED, "sum_in_parallel", "thread 1 of team 0", "thread 0 of team 0", "`parallel`"),
        (OPTIMISED, "sum_in_teams", "thread 0 of team 1", "thread 0 of team 0", "`teams`"),
        (OPTIMISED, "sum_in_lanes", "SIMD lane 0 of thread 0", "SIMD lane 1 of thread 0", "`simd`"),
        (OPENACC, "sum_in_gangs", "vector lane 0 of worker 0 of gang 1", "worker 0 of gang 0", "`gang`"),
    ] {
        // With more jobs, which two teams meet first is a matter of chance.
        let checked = check(&["--jobs", "1"], build(sample, &[]), &[scenario]);
        let (finding, text) = (only(&checked), &checked.ran.stderr);
        let advice = format!("add a `reduction` clause to the {clause}");
        assert!([one, other, &advice].iter().all(|part| text.contains(part)), "{text}");
        assert_eq!(line_as(finding, "construct"), line_as(finding, "fault") - 2);
    }
}

#[test]
fn a_finding_names_the_thread_the_region_and_the_mapping() {
    let checked = check(&[], build(OPTIMISED, &[]), &["short_in_data_region"]);
    let finding = only(&checked);
    // Element 50 is the first outside, and the first four of eight threads have 13 each.
    assert_eq!((&finding["team"], &finding["omp_thread"]), (&0.into(), &3.into()));
    assert_eq!((&finding["simd_lane"], &finding["count"]), (&Value::Null, &50.into()));
    let section =
        serde_json::json!({"kind": "mapped-section", "name": "map(from:)", "size": 200, "offset": 200});
    assert_eq!(finding["object"], section);
    let line = line_of(OPTIMISED.1, "// short_in_data_region:");
    assert_eq!((line_as(finding, "construct"), line_as(finding, "mapped")), (line - 2, line - 3));
}

#[test]
fn data_that_is_never_exited_is_a_leak() {
    let checked = check(&["--leak-check"], build(OPTIMISED, &[]), &["never_exited"]);
    let finding = only(&checked);
    assert_eq!(finding["message"], "the 400-byte section mapped by `map(to:)` is never freed");
    assert_eq!(line_as(finding, "fault"), line_of(OPTIMISED.1, "SCENARIO(never_exited)") + 2);
}

#[test]
fn run_stops_at_a_pointer_that_was_never_mapped() {
    let ran = run(warpstep(&["run", "--"]).arg(build(OPTIMISED, &[])).arg("pointer_not_mapped"));
    let line = line_of(OPTIMISED.1, "// pointer_not_mapped:");
    let message =
        format!("mistakes.c:{line}: host-pointer: write of 4 bytes through a pointer to data that was never");
    assert!(ran.stderr.contains(&message) && ran.status != 0, "{ran:#?}");
}

#[test]
fn says_why_no_region_reached_the_device() {
    let program = build(OPTIMISED, &["-DFIXED"]);
    let flags = ["-fopenmp", "-foffload=disable"];
    let for_host =
        compile("host", Command::new("gcc-12").args(flags).arg(xtask::root().join("examples/smooth.c")));
    for (program, scenario, variable, reason) in [
        (&for_host, "", None, "compile and link with -foffload=nvptx-none"),
        (&program, "largest", Some(("OMP_TARGET_OFFLOAD", "disabled")), "OMP_TARGET_OFFLOAD is `disabled`"),
        (&program, "largest", Some(("OMP_DEFAULT_DEVICE", "1")), "each chose the host"),
        (&program, "none", None, "entered none of it"),
    ] {
        let ran = run(warpstep(&["run", "--"]).arg(program).arg(scenario).envs(variable));
        let is_told = ran.stderr.starts_with("warpstep: no target region reached the device");
        assert!(is_told && ran.stderr.contains(reason) && ran.stderr.lines().count() == 1, "{ran:#?}");
        assert_eq!(ran.status, 0);
    }
}

#[test]
fn the_summary_names_regions_that_ran_on_the_host() {
    let source = "openmp/caveats.c";
    let summary = check(&[], offloaded("gcc-12", source, &["-O2"]), &[]).ran.exits(0).stderr;
    let (headline, notes) = summary.split_once('\n').unwrap();
    let wanted = ["as its `if` clause was false", "as libgomp chose the host"];
    assert_eq!((headline, notes.lines().count()), ("warpstep: no findings", wanted.len()), "{summary}");
    for (note, text) in notes.lines().zip(wanted) {
        let place = format!("caveats.c:{}: ", line_of(source, text));
        assert!(note.contains(&place) && note.contains(text), "{summary}");
    }
}

#[test]
fn a_line_breakpoint_stops_in_each_language() {
    for (sample, scenario, statement) in [
        (PLAIN, "sum_in_teams", "// sum_in_teams:"),
        (CLASSES, "through_this", "// through_this:"),
        (FORTRAN, "", "! from_is_read:"),
        (OPENACC, "short_section", "// short_section:"),
    ] {
        let place = format!("{}:{}", sample.1.trim_start_matches("openmp/"), line_of(sample.1, statement));
        let commands = ["-ex", &format!("break {place}"), "-ex", "run", "-ex", "delete", "-ex", "continue"];
        let mut debugger = warpstep(&["debug", "-batch"]);
        let ran = run(debugger.args(commands).arg("--args").arg(build(sample, &["-DFIXED"])).arg(scenario));
        let stop = ran.stdout.lines().find(|line| line.contains("hit Breakpoint 1"));
        assert!(stop.is_some_and(|stop| stop.contains("._omp_fn.") && stop.ends_with(&place)), "{ran:#?}");
        assert!(ran.stdout.contains("exited normally"), "{ran:#?}");
    }
}

#[test]
fn doctor_finds_the_compiler_and_the_plugin() {
    let report = run(&mut warpstep(&["doctor"])).exits(0).stdout;
    let parts = ["found    gcc-nvptx: ", "found    libgomp's plugin: /", "-foffload=nvptx-none"];
    assert!(parts.iter().all(|part| report.contains(part)), "{report}");
}
