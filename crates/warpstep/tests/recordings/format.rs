//! The file: what each version promised, and files that are cut off or damaged.
//!
//! The samples `version-N.wsr` and the lines of `version-N.jsonl` must never change. If a test here fails, then
//! recordings that users hold no longer open: mend the reader.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use recording::{Entry, Recording};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Recorded, debug, kinds, program};
use crate::support::{DEADLINE, Running, check, fixture, run, warpstep};

/// All that a recording holds, decompressed.
pub fn content(path: &Path) -> String {
    let recording = Recording::open(File::open(path).unwrap()).unwrap();
    let mut bytes = format!("{:?}", recording.start).into_bytes();
    bytes.extend(recording.sources.values().flatten());
    for process in &recording.processes {
        let mut entries = recording.entries(process);
        while let Some(entry) = entries.next_entry().unwrap() {
            serde_json::to_writer(&mut bytes, &entry).unwrap();
            entries.read_to_end(&mut bytes).unwrap();
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Two processes, whose sources are in it: one on the driver API with hand-written PTX, and one on OpenCL.
/// They use every kind of address, so this also holds the device to the addresses that recordings have.
#[test]
fn the_sample_of_version_1_replays() {
    let sample = fixture("recordings/version-1.wsr");
    let checked = check(&[], &sample, &[]);
    assert_eq!(kinds(&checked), ["out-of-bounds", "host-pointer", "race", "invalid-free", "race"]);
    let lines = checked.findings().iter().map(|finding| finding["locations"][0]["line"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(lines), [22, 22, 22, 75, 9]);
    assert_eq!((&checked.report["complete"], &checked.report["exit_status"]), (&json!(true), &json!(7)));
    let said = &checked.ran.stderr;
    assert!(!said.contains("warning") && said.contains("cuMemFree(data + 4);  // invalid-free"), "{said}");
    assert_eq!(checked.ran.stdout, "heap at 0x100040100000\n");

    let commands = ["break mirror", "run", "c", "c", "c", "c", "p data[2]", "tbreak number", "rc", "p first"];
    let shown = debug(&sample, &commands).exits(0);
    assert!(shown.stdout.contains("$1 = 42") && shown.stdout.contains("$2 = 40"), "{shown:?}");
    assert!(!shown.stderr.contains("diverge"), "{shown:?}");
}

/// A program that calls cuBLAS, and reads back what that wrote.
#[test]
fn the_sample_of_version_2_replays() {
    let checked = check(&[], fixture("recordings/version-2.wsr"), &[]);
    assert_eq!(kinds(&checked), ["out-of-bounds", "uninitialized"]);
    let lines = checked.findings().iter().map(|finding| finding["locations"][0]["line"].as_u64().unwrap());
    assert_eq!((Vec::from_iter(lines), &checked.report["exit_status"]), (vec![12, 13], &json!(6)));
    assert!(!checked.ran.stderr.contains("warning"), "{}", checked.ran.stderr);
}

/// A program with two streams, an event, and device, managed, pinned and stream-ordered memory.
#[test]
fn the_sample_of_version_3_replays() {
    let sample = fixture("recordings/version-3.wsr");
    let checked = check(&[], &sample, &[]);
    assert_eq!(kinds(&checked), ["out-of-bounds", "uninitialized", "race", "use-after-free"]);
    let lines = checked.findings().iter().map(|finding| finding["locations"][0]["line"].as_u64().unwrap());
    assert_eq!((Vec::from_iter(lines), &checked.report["exit_status"]), (vec![6, 9, 7, 7], &json!(5)));
    assert_eq!(checked.ran.stdout, "42 at 0x200840000008, heap at 0x100040100000\n");
    assert!(!checked.ran.stderr.contains("warning"), "{}", checked.ran.stderr);
    assert!(content(&sample).contains(r#""placed":["#));
}

/// Calls `visit` with the JSON pointer and the name of all that could be an enum's variant.
fn for_each_name(value: &Value, pointer: &str, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(name) => visit(pointer, name),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, item)| for_each_name(item, &format!("{pointer}/{at}"), visit)),
        Value::Object(fields) => fields.iter().for_each(|(name, item)| {
            visit(pointer, name);
            for_each_name(item, &format!("{pointer}/{name}"), visit)
        }),
        _ => {}
    }
}

/// A stored type can't lose, change or gain a name unless the samples do.
#[test]
fn every_stored_name_is_that_of_a_version() {
    // For each enum, serde's list of its variants and those that the lines have.
    let mut enums = BTreeMap::<String, BTreeSet<String>>::new();
    let lines = |version| fs::read_to_string(fixture(format!("recordings/version-{version}.jsonl"))).unwrap();
    for line in (1..=recording::VERSION).map(lines).collect::<String>().lines() {
        let stored: Value = serde_json::from_str(line).unwrap();
        let entry: Entry = serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!(serde_json::to_value(&entry).unwrap(), stored, "what is written has changed");
        for_each_name(&stored, "", &mut |pointer, name| {
            let mut probe = stored.clone();
            *probe.pointer_mut(pointer).unwrap() = "?".into();
            let error = serde_json::from_value::<Entry>(probe).err().map(|error| error.to_string());
            if let Some(list) = error.as_ref().and_then(|it| it.strip_prefix("unknown variant `?`")) {
                enums.entry(list.to_owned()).or_default().insert(name.to_owned());
            }
        });
    }
    assert!(enums.len() >= 12, "{enums:#?}");
    for (list, seen) in &enums {
        for variant in list.split('`').skip(1).step_by(2) {
            assert!(
                seen.contains(variant),
                "`{variant}` is new: raise the format's version, and add a sample"
            );
        }
    }
}

/// How often the scenario's one bad write was seen.
fn launches_checked(recorded: &Recorded, options: &[&str]) -> u64 {
    let checked = recorded.check(options);
    assert!(
        checked.ran.stderr.contains("is cut off") && !checked.ran.stderr.contains("diverge"),
        "{:?}",
        checked.ran
    );
    assert!(
        checked.report["complete"] == false && checked.report["errors"].to_string().contains("is cut off")
    );
    assert_eq!(checked.ran.status, 125);
    checked.findings().get(1).map_or(0, |finding| finding["count"].as_u64().unwrap())
}

#[test]
fn a_file_that_is_cut_off_opens_up_to_its_last_launch() {
    let recorded = Recorded::scenario(&["many", "300"], 0);
    let whole = fs::read(&recorded.path).unwrap();
    assert!(whole.len() < 1 << 19, "4 MiB of zeros and 300 launches take {} bytes", whole.len());
    let cut = |missing: usize| {
        fs::write(&recorded.path, &whole[..whole.len() - missing]).unwrap();
        launches_checked(&recorded, &[])
    };
    let counts = [whole.len() - 1000, 6001, 3000, 1].map(cut);
    assert!(counts[0] == 0 && counts.is_sorted_by(|a, b| a < b) && counts[3] == 300, "{counts:?}");
    assert!(recorded.debug(&["run", "c", "c"]).exits(125).stdout.contains("is cut off here"));
}

#[test]
fn a_cut_at_any_byte_is_named_by_every_command() {
    let (whole, copy) = (fs::read(fixture("recordings/version-1.wsr")).unwrap(), Recorded::blank());
    // The first bytes, and each length at which more has become readable.
    let (mut lengths, mut last) = (vec![0, 1, 8, 9, 15, 16], None);
    fs::write(&copy.path, &whole).unwrap();
    for length in (0..whole.len()).rev().filter(|length| length % 7 == 0 || whole.len() - length < 64) {
        File::options().write(true).open(&copy.path).unwrap().set_len(length as u64).unwrap();
        let entries = match Recording::open(File::open(&copy.path).unwrap()) {
            Ok(recording) if recording.ending.is_none() => {
                recording.processes.last().map_or(0, |it| it.entries.end)
            }
            Err(recording::Error::Empty) => 0,
            other => panic!("at {length}: {:?}", other.err()),
        };
        lengths.extend((last.replace(entries) != Some(entries)).then_some(length));
    }
    assert!(lengths.len() > 10, "{lengths:?}");
    for length in lengths {
        fs::write(&copy.path, &whole[..length]).unwrap();
        for words in [&["check"][..], &["check", "--shard", "1/2"], &["inspect"], &["debug", "-batch"]] {
            let said = run(warpstep(words).arg(&copy.path)).exits(125).stderr;
            assert!(
                said.contains("is cut off") && !said.contains("made no CUDA"),
                "{length} {words:?}: {said}"
            );
        }
    }
}

#[test]
fn check_opens_its_subject_once_to_see_what_it_is() {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    let copy = Recorded::blank();
    fs::copy(fixture("recordings/version-1.wsr"), &copy.path).unwrap();
    let watch = inotify::init(CreateFlags::NONBLOCK).unwrap();
    // Equal events are folded unless others come between.
    inotify::add_watch(&watch, &copy.path, WatchFlags::OPEN | WatchFlags::ACCESS).unwrap();
    run(warpstep(&["check"]).arg(&copy.path).arg("--strict")).exits(1);
    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&watch, &mut buffer);
    let events = std::iter::from_fn(|| reader.next().ok().map(|event| event.events()));
    assert_eq!(events.filter(|event| event.contains(inotify::ReadFlags::OPEN)).count(), 1);
}

#[test]
fn killing_warpstep_loses_no_launch() {
    let recorded = Recorded::blank();
    fs::write(&recorded.path, "an earlier one").unwrap();
    let mut running = Running::start(&mut recorded.command(&[], program(), &["hangs", "5"]));
    assert_eq!(running.line(), "launched");
    let start = std::time::Instant::now();
    while Recording::open(File::open(&recorded.path).unwrap()).unwrap().launches() < 6 {
        assert!(start.elapsed() < DEADLINE);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    running.signal(Signal::KILL);
    running.finish().exits(-9);
    assert_eq!(launches_checked(&recorded, &["--timeout", "1"]), 5);
    let beside =
        recorded.folder.path().read_dir().unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    assert_eq!(beside.filter(|bytes| bytes == b"an earlier one").count(), 1);
}

#[test]
fn any_changed_byte_is_noticed() {
    let (whole, copy) = (fs::read(fixture("recordings/version-1.wsr")).unwrap(), Recorded::blank());
    let change = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x40;
        fs::write(&copy.path, bytes).unwrap();
    };
    for at in (0..200).chain((200..whole.len()).step_by(41)) {
        change(at);
        assert!(Recording::open(File::open(&copy.path).unwrap()).is_err(), "byte {at}");
    }
    for (at, reason) in [(12, "format version 65"), (whole.len() / 2, "the checksum at byte")] {
        change(at);
        let ran = run(warpstep(&["check"]).arg(&copy.path)).exits(125);
        assert!(ran.stderr.contains(reason), "{ran:?}");
    }
}
