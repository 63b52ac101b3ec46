//! Each format is read by a tool that its users would read it with.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{BUGS, Folder, KINDS, line_of, program, source};
use crate::support::{Ran, Running, Terminal, compile, fixture, nvcc, run};

fn validate(sarif: &Path) -> Ran {
    let modules = xtask::npm::install(&fixture("reports")).unwrap();
    run(Command::new("node").arg(fixture("reports/validate.js")).arg(sarif).env("NODE_PATH", modules))
}

#[test]
fn sarif_is_valid_and_has_paths_from_the_working_folder() {
    let (folder, source) = (Folder::new(), source());
    let (path, above) = (folder.path("sarif"), source.parent().unwrap());
    let mut check = folder.check(&["--sarif", path.to_str().unwrap()], &program("-lineinfo"), &BUGS);
    let name = "%3Cimg%20src%3Dx%20onerror%3Dalert%281%29%3E%20%C3%A9%26.cu";

    run(&mut check).exits(1);
    validate(&path).exits(0);
    let place = &folder.json("sarif")["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    let uri = place["artifactLocation"]["uri"].as_str().unwrap();
    assert!(uri.starts_with("file:///") && uri.ends_with(name), "{uri}");

    run(check.current_dir(above)).exits(1);
    validate(&path).exits(0);
    let mut log = folder.json("sarif");
    let (results, rules) = (&log["runs"][0]["results"], &log["runs"][0]["tool"]["driver"]["rules"]);
    assert_eq!(results.as_array().unwrap().len(), KINDS.len());
    for (result, kind) in results.as_array().unwrap().iter().zip(KINDS) {
        assert_eq!(result["ruleId"], kind);
        assert_eq!(rules[result["ruleIndex"].as_u64().unwrap() as usize]["id"], kind);
    }
    assert_eq!(
        results[0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": name, "uriBaseId": "%SRCROOT%"}, "region": {"startLine": line_of("overrun")}})
    );
    let other = results[1]["relatedLocations"][0]["message"]["text"].as_str().unwrap();
    assert!(other.starts_with("the other access"), "{other}");

    log["runs"][0]["results"][0]["level"] = "dire".into();
    std::fs::write(&path, log.to_string()).unwrap();
    validate(&path).exits(3);
}

/// SARIF 2.1.0, sections 3.11.5 and 3.11.6.
#[test]
fn sarif_has_no_placeholder_and_no_link_from_the_users_code() {
    let (folder, program) = (Folder::new(), nvcc("reports/braces.cu", &["-G", "--extended-lambda"]));
    run(&mut folder.check(&["--sarif=sarif"], &program, &[])).exits(1);
    let log = folder.read("sarif");
    let texts: String = log.lines().filter_map(|line| line.trim().strip_prefix("\"text\": ")).collect();
    assert!(texts.contains("{{lambda(int)#1}}") && texts.contains("Row::operator[]"), "{texts}");
    assert!(
        !texts.replace("{{", "").replace("}}", "").contains(['{', '}']) && !texts.contains("]("),
        "{texts}"
    );
}

#[test]
fn reports_work_without_line_information() {
    let (folder, program) = (Folder::new(), nvcc(fixture("reports/bugs.cu"), &[]));
    let options = ["--sarif=sarif", "--html=html", "--coverage=lcov", "--gen-suppressions=known"];
    let ran = run(&mut folder.check(&options, &program, &BUGS)).exits(1);
    validate(&folder.path("sarif")).exits(0);
    assert!(folder.read("html").contains("st.global"));
    assert!(folder.read("lcov").is_empty() && ran.stderr.contains("coverage: no lines"), "{}", ran.stderr);
    run(&mut folder.check(&["--suppressions=known"], &program, &BUGS)).exits(0);
}

#[test]
fn a_browser_shows_markup_as_text_and_the_threads_of_a_race() {
    let folder = Folder::new();
    let args = [&BUGS[..], &["<iframe>"]].concat();
    run(&mut folder.check(&["--html=page.html"], &program("-lineinfo"), &args)).exits(1);
    let mut browser = Command::new("chromium");
    // Its sandbox can't start in a container.
    browser.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]);
    browser.args(["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]);
    browser
        .arg(format!("--user-data-dir={}", folder.path("profile").display()))
        .arg(folder.path("page.html"));
    let dom = run(&mut browser).exits(0).stdout;

    // The browser writes its tree out again, so here a `<` is an element and `&lt;` is text.
    for absent in ["<img", "<script", "<iframe", "<link", "url(", "href=\"http", "`"] {
        assert!(!dom.contains(absent), "{absent} in\n{dom}");
    }
    let race =
        format!("data-line=\"{}\">  if (blockIdx.x == 2 &amp;&amp; threadIdx.x == 70)", line_of("race"));
    for present in [
        "<title>warpstep: 5 findings</title>",
        "&lt;img src=x onerror=alert(1)&gt; é&amp;.cu",
        "overrun&lt;script&gt;",
        "&lt;/pre&gt;&lt;script&gt;document.title",
        "&lt;iframe&gt;",
        "in the kernel <code>",
        &race,
        "block (2,0,0), of (96,1,1) threads",
        "data-cell=\"70\" x=\"104\" y=\"20\"",
        "data-cell=\"5\" x=\"94\" y=\"0\"",
    ] {
        assert!(dom.contains(present), "no {present} in\n{dom}");
    }
}

#[test]
fn coverage_counts_threads_across_processes_and_opens_in_genhtml() {
    for mode in ["-G", "-lineinfo"] {
        let (folder, program) = (Folder::new(), program(mode));
        let script = ["-c", "\"$0\" choose choose && \"$0\" choose", program.to_str().unwrap()];
        run(&mut folder.check(&["--coverage=lcov"], Path::new("sh"), &script)).exits(0);
        let lcov = folder.read("lcov");
        assert_eq!(lcov.matches("SF:").count(), 1, "{lcov}");
        let counts = |record: &str, mark: &str| {
            let start = format!("{record}:{},", line_of(mark));
            let lines = lcov.lines().filter(|line| line.starts_with(&start));
            let mut counts: Vec<&str> = lines.map(|line| line.rsplit(',').next().unwrap()).collect();
            counts.sort();
            counts.join(" ")
        };
        // Three launches of 32 threads, of which 5 are below the limit.
        for (mark, runs) in [("all", "96"), ("some", "15"), ("callee", "15"), ("none", "0"), ("never", "0")] {
            assert_eq!(counts("DA", mark), runs, "{mode} {mark}\n{lcov}");
        }
        for (mark, ways) in [("fork", "15 81"), ("one way", "0 96"), ("never", "- -")] {
            assert_eq!(counts("BRDA", mark), ways, "{mode} {mark}\n{lcov}");
        }
        let mut genhtml = Command::new("genhtml");
        genhtml.args(["--branch-coverage", "-o"]).arg(folder.path("site")).arg(folder.path("lcov"));
        let ran = run(&mut genhtml).exits(0);
        let lines = format!("of {} lines", lcov.matches("\nDA:").count());
        assert!(ran.stdout.contains(&lines) && ran.stdout.contains(" branches)"), "{ran:#?}");
    }
}

#[test]
fn opencl_gets_coverage_and_its_own_words() {
    let (folder, example) = (Folder::new(), xtask::root().join("examples/reverse.c"));
    let program = compile("reverse", Command::new("cc").arg("-g").arg(example).arg("-lOpenCL"));
    run(&mut folder.check(&["--coverage=lcov", "--html=html"], &program, &[])).exits(1);
    assert!(folder.read("lcov").contains("\nDA:5,256\n"));
    assert!(folder.read("html").contains("work-group (0,0,0), of (64,1,1) work-items"));
}

#[test]
fn every_report_survives_a_crash_and_an_interrupt() {
    let options =
        ["--json=json", "--sarif=sarif", "--html=html", "--coverage=lcov", "--gen-suppressions=known"];
    for ending in ["crash", "endless"] {
        let folder = Folder::new();
        let mut running =
            Running::start(&mut folder.check(&options, &program("-lineinfo"), &["overrun", ending]));
        if ending == "endless" {
            assert_eq!(running.line(), "started");
            running.signal(Signal::TERM);
        }
        running.finish().exits(1);
        assert_eq!(folder.json("json")["complete"], false);
        let sarif = &folder.json("sarif")["runs"][0];
        assert_eq!(sarif["invocations"][0]["executionSuccessful"], false);
        assert_eq!(sarif["results"][0]["ruleId"], "out-of-bounds");
        assert!(folder.read("html").contains("cut short"));
        assert!(folder.read("lcov").contains(&format!("\nDA:{},32\n", line_of("overrun"))));
        assert!(folder.read("known").contains("kind: out-of-bounds"));
    }
}

#[test]
fn a_report_that_cannot_be_written_costs_no_other() {
    let folder = Folder::new();
    let ran = run(&mut folder.check(&["--json=/dev/full", "--html=html"], &program("-lineinfo"), &["race"]));
    assert!(ran.exits(125).stderr.contains("cannot write the report `/dev/full`"));
    assert!(folder.read("html").contains("1 finding"));
}

#[test]
fn a_terminal_shows_the_progress_of_a_long_launch() {
    let mut command = Folder::new().check(&["--jobs=1"], &program("-lineinfo"), &["endless"]);
    command.env("TERM", "xterm").current_dir("/");
    let mut terminal = Terminal::start(command);
    terminal.wait_for("% done");
    terminal.wait_for(", in endless");
    terminal.type_keys("\x03");
    let screen = terminal.finish().exits(130).stdout;
    let (_, after) = screen.rsplit_once("\x1b8").unwrap();
    assert!(after.contains("\x1b[K") && after.contains("no findings"), "{after:?}");
}
