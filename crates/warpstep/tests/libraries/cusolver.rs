use super::modes::Modes;
use crate::support::{check_python, fixture};

const CUSOLVER: Modes = Modes("cusolver");

#[test]
fn every_factorisation_multiplies_out_to_its_matrix() {
    CUSOLVER.passes(1, "right");
}

#[test]
fn a_bad_operand_is_one_finding_at_the_call() {
    for (mode, finding) in [
        ("other-triangle", ("uninitialized", "`A`, first at offset 40")),
        ("vast", ("out-of-bounds", "cusolverDnDpotrf, in `A`")),
        ("small-work", ("out-of-bounds", "`work`")),
        ("race", ("race", "cusolverDnDpotrf")),
    ] {
        CUSOLVER.finds(1, mode, finding, "factorise");
    }
    CUSOLVER.finds(1, "pivot", ("out-of-bounds", "cusolverDnDgetrs, in `B`"), "pivot");
}

#[test]
fn two_streams_need_two_workspaces() {
    CUSOLVER.passes(1, "own-work");
    CUSOLVER.finds(1, "shared-work", ("race", "cusolverDnDpotrf"), "shared");
}

#[test]
fn bad_arguments_get_their_statuses() {
    CUSOLVER.refuses(&[3, 3, 3, 3, 3, 3, 3, 3, 3, 1]);
}

#[test]
fn cupys_dense_and_sparse_algebra_agrees_with_numpy() {
    let [libraries, ..] = xtask::libraries::install().unwrap();
    let [script, folder] = [fixture("libraries/cupy_algebra.py"), libraries.join("lib")];
    let checked = check_python(&[], &[script.to_str().unwrap(), folder.to_str().unwrap()]);
    assert_eq!(checked.ran.exits(0).stdout, "done\n");
}
