//! What `check` finds, and how it says so.

mod reports;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{check, fixture, nvcc, run, warpstep};

const SOURCE: &str = "findings/scenarios.cu";

fn optimised() -> PathBuf {
    nvcc(SOURCE, &["-g", "-lineinfo"])
}

fn with_debug_information() -> PathBuf {
    nvcc(SOURCE, &["-g", "-G"])
}

/// A comment in the source, which its head explains.
struct Label {
    scenario: String,
    line: usize,
    /// A kind, or a role.
    word: String,
    message: Option<String>,
}

fn labels(debug_information: bool) -> Vec<Label> {
    let text = std::fs::read_to_string(fixture(SOURCE)).unwrap();
    let labels = text.lines().zip(1..).filter_map(|(text, line)| {
        let (scenario, rest) = text.split_once("  // ")?.1.split_once(" => ")?;
        let scenario = if debug_information { scenario.trim_end_matches(" -G") } else { scenario };
        let (word, message) =
            rest.split_once(": ").map_or((rest, None), |(kind, text)| (kind, Some(text.to_owned())));
        (!scenario.ends_with(" -G")).then(|| Label {
            scenario: scenario.to_owned(),
            line,
            word: word.to_owned(),
            message,
        })
    });
    labels.collect()
}

fn is_at(location: &Value, line: usize) -> bool {
    location["line"] == line && location["file"] == fixture(SOURCE).to_str().unwrap()
}

fn assert_every_scenario(program: PathBuf, labels: Vec<Label>) {
    let mut complaints = Vec::new();
    let bugs: Vec<_> = labels.iter().filter_map(|label| Some((label, label.message.as_ref()?))).collect();
    assert!(bugs.len() > 30);
    for (bug, message) in bugs {
        let checked = check(&[], &program, &[&bug.scenario]);
        let mut places =
            labels.iter().filter(|label| label.scenario == bug.scenario && label.message.is_none());
        let right = matches!(checked.findings(), [finding] if finding["kind"] == bug.word
        && finding["message"].as_str().unwrap().starts_with(message)
        && is_at(&finding["locations"][0], bug.line)
        && places.all(|place| {
            let mut locations = finding["locations"].as_array().unwrap().iter();
            locations.any(|location| is_at(location, place.line) && location["role"] == place.word)
        }));
        if !right || checked.ran.status != 1 {
            complaints
                .push(format!("{}: status {}\n{}", bug.scenario, checked.ran.status, checked.ran.stderr));
        }
        let fixed = check(&[], &program, &[&bug.scenario, "fixed"]).ran;
        if (fixed.status, fixed.stdout.as_str()) != (0, "cudaSuccess\n") {
            complaints.push(format!("{} fixed: {}{}", bug.scenario, fixed.stdout, fixed.stderr));
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn every_scenario_optimised() {
    assert_every_scenario(optimised(), labels(false));
}

#[test]
fn every_scenario_with_debug_information() {
    assert_every_scenario(with_debug_information(), labels(true));
}

#[test]
fn without_line_information_a_finding_has_its_ptx_line() {
    let program = nvcc(SOURCE, &[]);
    let checked = check(&[], &program, &["past-end"]);
    let [finding] = checked.findings() else { panic!("{}", checked.ran.stderr) };
    let shown = &finding["locations"][0];
    let instruction = shown["ptx"].as_str().unwrap();
    assert!(instruction.starts_with("st.global"), "{instruction}");

    let ptx = run(warpstep(&["inspect", "--emit", "ptx"]).arg(&program)).exits(0).stdout;
    assert!(ptx.lines().any(|line| line.trim() == instruction));
    let stderr = checked.ran.exits(1).stderr;
    assert!(stderr.contains("st.global") && stderr.contains("build with `-lineinfo`"), "{stderr}");
    assert!(stderr.contains("build with `-g`") && !stderr.contains("cudaMalloc<"), "{stderr}");

    let line = labels(false).into_iter().find(|label| label.scenario == "assert").unwrap().line;
    assert!(is_at(&check(&[], &program, &["assert"]).findings()[0]["locations"][0], line));
}

#[test]
fn equal_findings_are_counted_across_launches_for_any_number_of_jobs() {
    let [one, two, seven] = ["1", "2", "7"].map(|jobs| check(&["--jobs", jobs], optimised(), &["many"]));
    assert_eq!(one.report, two.report);
    assert_eq!(one.report, seven.report);
    assert_eq!(one.ran.stderr, seven.ran.stderr);

    // Three launches of 8,192 threads, of which 1,000 read and 1,000 write inside the allocation.
    let facts = |finding: &Value| {
        json!([finding["access"]["kind"], finding["count"], finding["block"], finding["thread"]])
    };
    let mut facts: Vec<Value> = one.findings().iter().map(facts).collect();
    facts.sort_by_key(Value::to_string);
    let count = 3 * (8192 - 1000);
    assert_eq!(
        facts,
        [json!(["read", count, [0, 0, 0], [0, 0, 0]]), json!(["write", count, [7, 0, 0], [104, 0, 0]])]
    );
}

#[test]
fn check_skips_the_access_and_goes_on() {
    let checked = check(&["--error-exitcode", "42"], optimised(), &["past-end"]);
    assert_eq!(checked.report["version"], 1);
    assert_eq!(checked.report["complete"], true);
    assert_eq!(checked.report["exit_status"], 0);
    assert_eq!(checked.findings()[0]["object"], json!({"kind": "device", "size": 64, "offset": 64}));
    assert_eq!(checked.ran.exits(42).stdout, "cudaSuccess\n");
    check(&["--error-exitcode", "42"], optimised(), &["past-end", "fixed"]).ran.exits(0);
}

#[test]
fn in_run_a_fault_is_one_line_and_a_sticky_error() {
    let labels = labels(false);
    for (scenario, error) in [("past-end", "IllegalAddress"), ("misaligned", "MisalignedAddress")] {
        let ran = run(warpstep(&["run", "--"]).arg(optimised()).arg(scenario)).exits(0);
        assert_eq!(ran.stdout, format!("cudaError{error}\n"));
        let bug = labels.iter().find(|label| label.scenario == scenario).unwrap();
        let start = format!("warpstep: {}:{}: {}: ", fixture(SOURCE).display(), bug.line, bug.word);
        assert!(ran.stderr.starts_with(&start) && ran.stderr.lines().count() == 1, "{}", ran.stderr);
    }
}
