//! Well-formed recordings that try to reach the user's files, terminal or memory.

use std::fs::{self, File};

use recording::{Archive, Ending, Start};
use serde_json::{Value, json};

use super::{Recorded, kinds};
use crate::support::{run, warpstep};

const ESCAPE: &str = "\u{1b}]0;title\u{7}";

/// Entries, each with the bytes that follow it.
pub(super) fn forge(sources: &[(&str, &str)], entries: &[(Value, &[u8])]) -> Recorded {
    let (forged, (warpstep, program)) = (Recorded::blank(), (ESCAPE.into(), ESCAPE.into()));
    let (devices, seed, timeout_ms) = (None, None, None);
    let start = Start {
        warpstep,
        program,
        capability: 80,
        devices,
        memory_bytes: 1 << 30,
        ends_only: false,
        seed,
        timeout_ms,
        revision: 1,
    };
    let archive = Archive::create(File::create(&forged.path).unwrap(), start, |error| panic!("{error}"));
    sources
        .iter()
        .for_each(|(path, text)| archive.add_source(path, |_| Some((text.as_bytes().to_vec(), None))));
    let mut stream = archive.stream();
    entries
        .iter()
        .for_each(|(entry, bytes)| stream.attach(&[format!("{entry}\n").as_bytes(), bytes].concat()));
    drop(stream);
    archive.finish(Ending::Exited(0));
    forged
}

pub(super) fn request(request: Value) -> (Value, &'static [u8]) {
    (json!({"Request": {"context": 1, "site": 1, "request": request}}), b"")
}

pub(super) fn site(file: &str) -> (Value, &'static [u8]) {
    let frame = json!({"function": ESCAPE, "file": file, "line": 1, "column": 1});
    (json!({"Site": {"function": "cudaFree", "frames": [frame]}}), b"")
}

fn queue() -> Value {
    json!({"id": 1, "order": "Exclusive"})
}

/// Loads a kernel `k`, and runs it with this address.
pub(super) fn launch(ptx: &str, address: u64) -> Vec<(Value, &[u8])> {
    let launch = json!({"queue": queue(), "kernel": 1, "grid": [1, 1, 1], "block": [1, 1, 1], "dynamic_shared": 0,
                        "cooperative": false, "arguments": address.to_le_bytes()});
    vec![
        request(
            json!({"Load": {"program": 1, "images": [{"name": ESCAPE, "size": ptx.len()}], "eager": true}}),
        ),
        (json!({"Data": {"size": ptx.len()}}), ptx.as_bytes()),
        request(json!({"Kernel": {"program": 1, "name": "k", "kernel": 1}})),
        request(json!({"Launch": launch})),
        (json!({"Turn": {"queue": 1}}), b""),
        (json!({"Ran": "Finished"}), b""),
        request(json!({"Finish": "Context"})),
    ]
}

/// It prints an escape character, and stores through its argument at line 1 of the file.
pub(super) fn kernel(file: &str) -> String {
    format!(
        ".version 7.8\n.target sm_75\n.address_size 64\n.file 1 \"{file}\"\n\
         .extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);\n.global .b8 text[3] = {{27, 10, 0}};\n\
         .visible .entry k(.param .u64 at) {{\n.reg .b64 %rd<2>;\n.loc 1 1 1\ncvta.global.u64 %rd1, text;\n\
         {{ .param .b64 a; .param .b64 b; .param .b32 n; st.param.b64 [a], %rd1; st.param.b64 [b], 0;\n\
         call (n), vprintf, (a, b); }}\nld.param.u64 %rd0, [at];\nst.u64 [%rd0], %rd0;\nret;\n}}\n"
    )
}

#[test]
fn it_reaches_no_file_and_no_terminal() {
    let home = tempfile::tempdir().unwrap();
    let [secret, planted, html, sarif] =
        ["secret", "planted", "r.html", "r.sarif"].map(|it| home.path().join(it));
    fs::write(&secret, "a password\n").unwrap();
    let [secret, planted, html, sarif] =
        [&secret, &planted, &html, &sarif].map(|path| path.to_str().unwrap());
    let ptx = kernel(secret);
    let calls = [
        site(secret),
        request(json!({"Note": ESCAPE})),
        request(json!({"Free": {"address": 64, "kinds": []}})),
    ];
    let entries = [launch(&ptx, 0), calls.to_vec()].concat();
    let entries = [&calls[..1], &entries].concat();

    // Without a text of its own, and then with one that is to be shown in place of the user's.
    for sources in [&[(planted, "x")][..], &[(secret, &format!("its own {ESCAPE}"))]] {
        let forged = forge(sources, &entries);
        let checked = forged.check(&["--html", html, "--sarif", sarif]);
        assert_eq!(kinds(&checked), ["out-of-bounds", "invalid-free"], "{:?}", checked.ran);
        let list = format!("list {secret}:1");
        let debugged = forged.debug(&[&list, "run", "list", "backtrace", "disassemble /s", "c", "c"]);
        let said = [checked.ran.stdout, checked.ran.stderr, debugged.stdout, debugged.stderr].concat();
        let written = [html, sarif].map(|report| fs::read_to_string(report).unwrap()).concat();
        assert!(
            !said.contains("password") && !written.contains("password") && !said.contains('\u{1b}'),
            "{said}"
        );
        assert_eq!(said.contains("its own"), sources[0].0 == secret);
    }
    assert_eq!(fs::read_to_string(secret).unwrap(), "a password\n");
    assert_eq!(home.path().read_dir().unwrap().count(), 3);
}

#[test]
fn its_addresses_are_only_the_devices() {
    // From the first page to the last, with those where Linux puts a program, its libraries and its stack.
    let start = |address: u64| address & !0xfff;
    for address in
        [0x1000, 0x40_0000, 0x5555_5555_4000, 0x7fff_f7dd_0000, 0x7fff_ffff_e000, u64::MAX].map(start)
    {
        let (ptx, region) = (
            kernel("k.cu"),
            json!({"address": address, "row_pitch": 0, "slice_pitch": 0, "on_device": true}),
        );
        let transfer = json!({"queue": queue(), "to": region, "extent": {"width": 8, "height": 1, "depth": 1}, "blocking": true});
        let writes = vec![
            site("k.cu"),
            (json!({"Wrote": {"address": address, "size": 4}}), b"over"),
            request(json!({"Fill": {"transfer": transfer, "pattern": [1]}})),
        ];
        let checked = forge(&[], &[writes, launch(&ptx, address)].concat()).check(&[]);
        assert_eq!((checked.ran.status, checked.findings().len()), (1, 2), "{:?}", checked.ran);
        assert!(checked.ran.stderr.contains("where there is no memory"));
    }
}

#[test]
fn entries_out_of_place_end_the_replay_with_a_reason() {
    let load = |size: u64| {
        request(json!({"Load": {"program": 1, "images": [{"name": "a", "size": size}], "eager": true}}))
    };
    for (entries, reason) in [
        (vec![(json!({"Turn": {"queue": 1}}), &b""[..])], "a queue has nothing to run"),
        (vec![(json!({"Ran": "Finished"}), b"")], "without having begun"),
        (vec![request(json!("Drain"))], "has no site"),
        (vec![site("a"), request(json!({"Log": "text"}))], "unknown variant `Log`"),
        (vec![site("a"), load(99), site("a")], "didn't send"),
        (vec![site("a"), load(u64::MAX)], "larger than the limit of 1 GiB"),
        (vec![(json!({"Run": "rm -r"}), b"")], "makes no sense"),
    ] {
        let forged = forge(&[], &entries);
        let ran = run(warpstep(&["check"]).arg(&forged.path)).exits(125);
        assert!(ran.stderr.contains(reason), "{ran:?}");
    }
}

fn fill(address: u64, size: u64) -> (Value, &'static [u8]) {
    let region = json!({"address": address, "row_pitch": 0, "slice_pitch": 0, "on_device": true});
    let extent = json!({"width": size, "height": 1, "depth": 1});
    let transfer = json!({"queue": queue(), "to": region, "extent": extent, "blocking": true});
    request(json!({"Fill": {"transfer": transfer, "pattern": [1]}}))
}

const REGISTERED: u64 = 0x7000_0000_0000;

#[test]
fn a_replay_stops_at_its_limit_of_memory_and_keeps_its_findings() {
    let free = request(json!({"Free": {"address": 64, "kinds": []}}));
    let register = request(json!({"Register": {"address": REGISTERED, "size": 4_u64 << 30, "tag": 0}}));
    let forged = forge(&[], &[site("a"), free, register, fill(REGISTERED, 4 << 30)]);
    let report = forged.folder.path().join("report");
    for words in
        [&["check", "--json", report.to_str().unwrap()][..], &["debug", "-batch", "-ex", "run", "-ex", "c"]]
    {
        let ran = run(warpstep(words).arg(&forged.path).env("WARPSTEP_REPLAY_MEMORY", "100M")).exits(125);
        assert!(ran.stderr.contains("needs more than 100 MiB of memory"), "{ran:?}");
    }
    let report = fs::read_to_string(report).unwrap();
    assert!(report.contains("invalid-free") && report.contains("needs more than"), "{report}");
}

#[test]
fn a_source_of_many_lines_takes_no_more_than_its_size() {
    let free = request(json!({"Free": {"address": 64, "kinds": []}}));
    let forged = forge(&[("a", &"\n".repeat(8 << 20))], &[site("a"), free]);
    run(warpstep(&["check"]).arg(&forged.path).env("WARPSTEP_REPLAY_MEMORY", "100M")).exits(1);
}

/// Pages of a shared file that nobody maps count against no process, so its size is looked at.
#[test]
fn memory_that_was_registered_is_given_back() {
    use std::os::unix::fs::MetadataExt;
    let mut entries = vec![site("a")];
    for address in (0..4).map(|count| REGISTERED + (count << 24) + 100) {
        entries.push(request(json!({"Register": {"address": address, "size": 1 << 20, "tag": 0}})));
        entries.extend([
            fill(address, 1 << 20),
            request(json!({"Free": {"address": address, "kinds": ["Registered"]}})),
        ]);
    }
    let ptx = kernel("k.cu");
    let forged = forge(&[], &[entries, launch(&ptx, 0)].concat());
    let mut session = crate::support::Running::start(warpstep(&["debug", "-q"]).arg(&forged.path));
    session.send("run\necho done\\n\n");
    while !session.line().ends_with("done") {}
    let descriptors = fs::read_dir(format!("/proc/{}/fd", session.pid().as_raw_pid())).unwrap().flatten();
    let mut shared =
        descriptors.filter(|it| it.path().read_link().unwrap().to_string_lossy().contains("warpstep-replay"));
    assert_eq!(fs::metadata(shared.next().unwrap().path()).unwrap().blocks(), 0);
}
