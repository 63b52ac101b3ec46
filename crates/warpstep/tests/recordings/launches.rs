//! Launches that run unchecked: by `--check-first` and `--launch-skip`, and before a shard's share.

use std::path::PathBuf;

use serde_json::Value;

use super::{Recorded, check, kinds};
use crate::support::{nvcc, run, warpstep};

fn program() -> PathBuf {
    nvcc("recordings/launches.cu", &["-lineinfo"])
}

#[test]
fn what_an_unchecked_launch_writes_counts_as_set() {
    for options in [["--check-first", "1"], ["--launch-skip", "2"]] {
        let checked = check(&options, program(), &["plain"]);
        assert_eq!(kinds(&checked), [""; 0], "{options:?}");
        let summary = "2 of 4 launches went unchecked\n  2 of 3 of produce(int*, int)";
        assert!(checked.ran.stderr.contains(summary), "{}", checked.ran.stderr);
        assert_eq!(kinds(&check(&options, program(), &["untouched"])), ["uninitialized"], "{options:?}");
    }
}

#[test]
fn check_first_takes_each_shape_anew_and_keeps_to_bounds() {
    for (scenario, whole, first) in [
        ("late race", "race", Some("race")),
        ("late spill", "out-of-bounds", Some("out-of-bounds")),
        ("late gap", "uninitialized", None),
    ] {
        assert_eq!(kinds(&check(&[], program(), &[scenario])), [whole]);
        assert_eq!(kinds(&check(&["--check-first", "1"], program(), &[scenario])), first.as_slice());
    }
}

/// The fifth launch leaves a gap, though the earlier ones of its shape left none. Later shards don't see that.
#[test]
fn shards_miss_no_unset_value_of_a_launch_that_they_hurry_over() {
    let recorded = Recorded::blank();
    run(&mut recorded.command(&[], program(), &["late gap"])).exits(0);
    let whole = recorded.check(&[]);
    assert_eq!(kinds(&whole), ["uninitialized"]);
    for count in [2, 7] {
        let (mut merge, merged) =
            (warpstep(&["report", "merge", "--json"]), recorded.folder.path().join("all"));
        merge.arg(&merged);
        for index in 1..=count {
            let (shard, json) = (format!("{index}/{count}"), recorded.folder.path().join(index.to_string()));
            run(warpstep(&["check", "--jobs", "1", "--shard", &shard, "--json"])
                .arg(&json)
                .arg(&recorded.path));
            merge.arg(json);
        }
        run(&mut merge).exits(1);
        let merged: Value = serde_json::from_slice(&std::fs::read(merged).unwrap()).unwrap();
        let [own, wanted] = [&merged, &whole.report].map(|report| report["findings"].as_array().unwrap());
        assert_eq!((own.len(), &own[0]["locations"]), (1, &wanted[0]["locations"]), "{count} shards");
    }
}
