//! `warpstep report merge`, and runs under MPI.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::reports::{BUGS, Folder, program};
use crate::support::{Ran, Running, fixture, nvcc, offloaded, run, warpstep};

fn merge(folder: &Folder, args: &str) -> Ran {
    run(warpstep(&["report", "merge"]).args(args.split(' ')).current_dir(folder.path("")))
}

fn kinds_and_counts(report: &Value) -> Vec<(&str, u64)> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|it| (it["kind"].as_str().unwrap(), it["count"].as_u64().unwrap())).collect()
}

fn ranks() -> PathBuf {
    let flags = |part| run(Command::new("mpicc").arg(part)).exits(0).stdout;
    let flags = format!("-G -g -DOMPI_SKIP_MPICXX {} {}", flags("--showme:compile"), flags("--showme:link"));
    nvcc("merging/ranks.cu", &flags.split_whitespace().filter(|it| *it != "-pthread").collect::<Vec<_>>())
}

/// Four ranks on this machine, which talk through shared memory and the loopback interface.
fn mpirun(folder: &Folder, options: &str, args: &[&str]) -> Ran {
    let mut command = Command::new("mpirun");
    command.args(["-n", "4", "--oversubscribe", "--allow-run-as-root"]).current_dir(folder.path(""));
    let local = [("plm", "isolated"), ("pml", "ob1"), ("btl", "self,vader"), ("oob_tcp_if_include", "lo")];
    command.envs(local.map(|(name, value)| (format!("OMPI_MCA_{name}"), value)));
    command.arg(warpstep(&[]).get_program()).arg("check");
    let options = options.replace("RANK", "%q{OMPI_COMM_WORLD_RANK}");
    run(command.args(options.split(' ')).arg("--").arg(ranks()).args(args))
}

#[test]
fn the_ranks_of_an_mpi_job_merge_into_one_report() {
    let folder = Folder::new();
    let names = "--json r.RANK.json --coverage r.RANK.info --html r.RANK.html --log r.RANK.calls";
    assert_eq!(mpirun(&folder, names, &[]).exits(1).stdout, "sum 103\n");
    assert!(
        folder.read("r.2.html").contains("2 findings") && folder.read("r.3.calls").contains("cudaMalloc")
    );

    let reports = "r.0.json r.1.json r.2.json r.3.json";
    let outputs = "--json all.json --sarif all.sarif --html all.html --coverage all.info";
    let text = merge(&folder, &format!("{outputs} {reports}")).exits(1).stderr;
    assert!(text.contains("in 4 of 4 reports") && text.contains("in 1 of 4 reports: r.2.json"), "{text}");
    let all = folder.json("all.json");
    assert_eq!(kinds_and_counts(&all)[0], ("out-of-bounds", 4));
    assert_eq!(kinds_and_counts(&all)[1..], kinds_and_counts(&folder.json("r.2.json"))[1..]);
    assert_eq!((&all["complete"], &all["exit_status"]), (&json!(true), &json!(0)));
    assert_eq!(folder.json("all.sarif")["runs"][0]["results"][1]["ruleId"], "race");
    let lcov = folder.read("all.info");
    for line in ["DA:7,128", "DA:10,1", "DA:14,2"] {
        assert!(lcov.lines().any(|it| it == line), "{line}\n{lcov}");
    }
    // Coverage counts once, whichever files bring it.
    let tracefiles = "r.0.info r.1.info r.2.info r.3.info";
    merge(&folder, &format!("--coverage alone.info {tracefiles}")).exits(0);
    merge(&folder, &format!("--coverage both.info {tracefiles} {reports} --error-exitcode 7")).exits(7);
    assert_eq!([folder.read("alone.info"), folder.read("both.info")], [lcov.clone(), lcov]);

    mpirun(&folder, "--json r.RANK.json", &["clean"]).exits(0);
    assert_eq!(merge(&folder, reports).exits(0).stderr, "warpstep: no findings\n");
}

#[test]
fn a_rank_races_on_a_page_that_it_also_sends_from() {
    let folder = Folder::new();
    let ran = mpirun(&folder, "--error-exitcode 0 --json r.RANK.json", &["share", "pages"]).exits(0);
    assert_eq!(ran.stdout, "sum 103\n");
    assert_eq!(kinds_and_counts(&folder.json("r.1.json")), [("race", 1)], "{}", ran.stderr);
}

#[test]
fn merging_one_report_changes_nothing_though_the_sources_are_gone() {
    let openmp = offloaded("gcc-12", xtask::root().join("examples/smooth.c"), &[]);
    let bugs = program("-lineinfo");
    for (program, args, source) in [
        (&bugs, &BUGS[..], crate::reports::source()),
        (&openmp, &[], xtask::root().join("examples/smooth.c")),
    ] {
        let folder = Folder::new();
        let copy = folder.path("").join(source.file_name().unwrap());
        fs::copy(&source, &copy).unwrap();
        let map = format!("--source-map={}=.", source.parent().unwrap().display());
        let formats = ["json", "sarif", "html", "coverage", "gen-suppressions"];
        let options = |name| formats.map(|format| format!("--{format}={name}.{format}")).join(" ");
        let first = options("run");
        let first: Vec<&str> = first.split(' ').chain([&map[..]]).collect();
        let text = run(&mut folder.check(&first, program, args)).exits(1).stderr;
        fs::remove_file(copy).unwrap();

        let merged = merge(&folder, &format!("run.json {}", options("merged"))).exits(1).stderr;
        // Only a run knows its command line.
        let gist = |text: &str| -> Vec<String> {
            let is_command = |line: &&str| {
                ["in the debugger", "of 1 reports", "ended with status"].iter().any(|it| line.contains(it))
            };
            let lines = text.lines().filter(|line| !is_command(line) && line.trim() != "|");
            lines.map(str::to_owned).collect()
        };
        assert_eq!(gist(&merged), gist(&text));
        for format in formats {
            let [run, merged] = ["run", "merged"].map(|name| gist(&folder.read(&format!("{name}.{format}"))));
            assert_eq!(run, merged);
        }
    }
}

/// `first_release.json` is from version 0.1.0, with only its paths changed.
fn first_release() -> (Folder, String) {
    let (folder, text) = (Folder::new(), fs::read_to_string(fixture("merging/first_release.json")).unwrap());
    fs::write(folder.path("old.json"), &text).unwrap();
    (folder, text)
}

#[test]
fn reports_of_the_first_release_merge_and_can_be_filtered() {
    let (folder, text) = first_release();
    fs::write(folder.path("windows.json"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let map = format!("--source-map=/build={}", xtask::root().display());
    let text = merge(&folder, &format!("old.json windows.json --json all.json {map}")).exits(1).stderr;
    assert!(text.contains("y[i] = a * x[i] + y[i];"), "{text}");
    assert_eq!(kinds_and_counts(&folder.json("all.json")), [("out-of-bounds", 2)]);
    merge(&folder, "old.json --kernel-name-exclude saxpy").exits(0);
    merge(&folder, "old.json --gen-suppressions known").exits(1);
    assert!(merge(&folder, "old.json --suppressions known").exits(0).stderr.contains("1 suppressed"));
}

#[test]
fn a_bad_input_fails_the_merge_and_costs_no_other() {
    let (folder, text) = first_release();
    for (content, reason) in [
        ("", "it is empty"),
        (&text[..text.len() / 2], "cut off"),
        ("hello", "neither a report"),
        ("{}", "not a report"),
        (r#"{"version": "2.1.0"}"#, "SARIF"),
        (r#"{"version": 2}"#, "upgrade warpstep"),
        (&text.replace("out-of-bounds", "novel"), "`novel` is no kind"),
        ("TN:\nSF:a.cu\nDA:1,1\nDA:2", "cut off"),
        ("TN:\nSF:a.cu\nBRDA:1,4000000000,0,1\nend_of_record\n", "line 3 is damaged"),
        ("TN:\nSF:a.c\nFN:1,main\nend_of_record\n", "lcov -a"),
    ] {
        fs::write(folder.path("bad"), content).unwrap();
        let said = merge(&folder, "bad old.json --json all.json").exits(125).stderr;
        assert!(said.contains("cannot merge `bad`") && said.contains(reason), "{said}");
        let all = folder.json("all.json");
        assert_eq!((kinds_and_counts(&all).len(), &all["complete"]), (1, &json!(false)));
    }
    fs::write(folder.path("old1.json"), &text).unwrap();
    for (args, reason) in [
        ("absent.json", "No such file"),
        ("old.json ./old.json", "given twice"),
        ("--json ./old.json old.json", "an input"),
        ("--json old1.json old.json", "looks like an input"),
        ("--coverage all.info old.json", "no input has coverage"),
        ("--json %q{NEVER_SET} old.json", "`NEVER_SET`, which is not set"),
    ] {
        let said = merge(&folder, args).exits(125).stderr;
        assert!(said.contains(reason), "{said}");
    }
    assert_eq!([folder.read("old.json"), folder.read("old1.json")], [text.clone(), text]);
}

#[test]
fn a_run_that_is_killed_leaves_its_findings() {
    let folder = Folder::new();
    let mut command = folder.check(&["--json=draft"], &program("-lineinfo"), &["overrun", "endless"]);
    let mut running = Running::start(&mut command);
    assert_eq!(running.line(), "started");
    running.signal(rustix::process::Signal::KILL);
    running.finish();
    let said = merge(&folder, "draft").exits(125).stderr;
    assert!(said.contains("its run was killed") && said.contains("error[out-of-bounds]"), "{said}");
}

#[test]
fn the_status_is_that_of_the_worst_run() {
    let folder = Folder::new();
    for (name, script) in [("fine", "true"), ("50%", "exit 3"), ("killed", "kill -9 $$")] {
        run(&mut folder.check(&["--json", name, "--"], Path::new("sh"), &["-c", script]));
    }
    assert!(merge(&folder, "fine").exits(0).stderr.contains("nothing was checked"));
    assert!(merge(&folder, "fine 50%").exits(3).stderr.contains("`50%` ended with status 3"));
    assert!(merge(&folder, "fine killed").exits(137).stderr.contains("`killed` was cut short"));
}

#[test]
fn a_reports_text_stays_text_and_names_no_file_to_read() {
    let (folder, text) = first_release();
    fs::write(folder.path("secret"), "hidden\n".repeat(20)).unwrap();
    let mut report: Value = serde_json::from_str(&text).unwrap();
    report["sources"] = json!({});
    let finding = &mut report["findings"][0];
    finding["locations"][0]["file"] = json!(folder.path("secret"));
    finding["help"] = json!("\u{1b}[2J<script>");
    (finding["grid_dim"], finding["block_dim"]) = (json!([0, 0, 0]), json!([u32::MAX, u32::MAX, 9]));
    fs::write(folder.path("odd.json"), report.to_string()).unwrap();
    let said = merge(&folder, "odd.json --html page").exits(1).stderr;
    let page = folder.read("page");
    assert!(!said.contains('\u{1b}') && !page.contains("<script>"));
    assert!(!said.contains("hidden\n") && !page.contains(">hidden<"));
}
