use super::modes::Modes;
use crate::recordings::replays_alike_with;
use crate::support::{check_python, fixture};

const CUFFT: Modes = Modes("cufft");

#[test]
fn every_type_and_layout_agrees_with_the_definition() {
    CUFFT.passes(1, "right");
    CUFFT.passes(1, "ignored-parts");
}

#[test]
fn a_transform_can_be_spread_over_devices() {
    CUFFT.passes(2, "spread");
}

#[test]
fn a_bad_operand_is_one_finding_and_is_replayed() {
    for (mode, finding) in [
        ("no-padding", ("out-of-bounds", "cufftExecR2C, in `odata`: write of 320 bytes")),
        ("vast", ("out-of-bounds", "cufftExecC2C")),
        ("race", ("race", "cufftExecC2C")),
        ("unset", ("uninitialized", "`idata`, first at offset 8")),
        ("no-work-area", ("api-error", "CUFFT_NO_WORKSPACE")),
        ("spent-input", ("uninitialized", "`idata`")),
    ] {
        CUFFT.finds(1, mode, finding, mode);
        assert!(replays_alike_with(&CUFFT.program(), &[mode]), "{mode}");
    }
}

#[test]
fn two_streams_need_two_work_areas() {
    CUFFT.passes(1, "own-work");
    for mode in ["one-plan", "one-area"] {
        CUFFT.finds(1, mode, ("race", "cufftExecC2C"), "work");
    }
    assert!(replays_alike_with(&CUFFT.program(), &["one-plan"]));
}

#[test]
fn bad_arguments_get_their_statuses() {
    CUFFT.refuses(&[8, 8, 8, 3, 4, 4, 1, 16, 3, 4, 4, 4, 4, 4, 1, 1, 4]);
}

#[test]
fn cupys_transforms_and_random_numbers_agree_with_numpy() {
    let [libraries, ..] = xtask::libraries::install().unwrap();
    let [script, folder] = [fixture("libraries/cupy_signals.py"), libraries.join("lib")];
    let checked = check_python(&[], &[script.to_str().unwrap(), folder.to_str().unwrap()]);
    assert_eq!(checked.ran.exits(0).stdout, "done\n");
}
