//! A replay takes addresses and turns from the recording, whatever this release's allocator and queues would do.

use serde_json::{Value, json};

use super::hostile::{forge, kernel, launch, site};
use super::kinds;
use crate::support::Checked;

/// Far from the first address that the allocator gives, with no gap before the next object that it would leave.
const ODD: u64 = 35219805569024 + 0x7654_3200;

/// Allocates 8 bytes at each address, and stores through `target`. `Turn`s name the given requests.
fn replay(addresses: &[u64], target: u64, turns: &[u64]) -> Checked {
    let (ptx, bare) = (kernel("k.cu"), |entry: Value| (entry, &b""[..]));
    let allocate = json!({"Allocate": {"kind": "Device", "size": 8, "tag": 0}});
    let mut entries = vec![site("app.c")];
    for address in addresses {
        entries.push(bare(
            json!({"Request": {"context": 1, "site": 1, "placed": [address], "request": allocate}}),
        ));
        entries.push(bare(json!({"Answer": {"address": address}})));
    }
    for entry in launch(&ptx, target) {
        match entry.0.get("Turn") {
            Some(_) => {
                entries.extend(turns.iter().map(|it| bare(json!({"Turn": {"queue": 1, "request": it}}))))
            }
            None => entries.push(entry),
        }
    }
    forge(&[], &entries).check(&[])
}

#[test]
fn objects_lie_where_they_did() {
    // The launch is the fifth request. The fourth queues nothing in this release, so its turn is passed over.
    for (target, turns, found) in [(ODD + 256, &[5][..], None), (ODD + 8, &[4, 5], Some("out-of-bounds"))] {
        let checked = replay(&[ODD, ODD + 256], target, turns);
        assert_eq!(kinds(&checked), found.as_slice(), "{}", checked.ran.stderr);
        assert_eq!((&checked.report["complete"], checked.ran.stdout.is_empty()), (&json!(true), false));
    }
}

#[test]
fn an_impossible_address_ends_the_replay() {
    for second in [ODD, ODD + 264, 4096, !255] {
        let ran = replay(&[ODD, second], ODD, &[5]).ran.exits(125);
        assert!(ran.stderr.contains("gave an address that this device can't"), "{second:#x}: {ran:?}");
    }
}
