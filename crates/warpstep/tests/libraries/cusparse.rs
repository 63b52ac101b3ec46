use super::modes::Modes;
use crate::recordings::replays_alike_with;

const CUSPARSE: Modes = Modes("cusparse");

#[test]
fn every_type_and_format_agrees_with_dense_arithmetic() {
    CUSPARSE.passes(1, "right");
}

#[test]
fn only_the_elements_that_indices_pick_are_inputs() {
    CUSPARSE.passes(1, "unused");
    CUSPARSE.finds(1, "unset", ("uninitialized", "`x`, first at offset 4"), "multiply");
    CUSPARSE.finds(1, "race", ("race", "cusparseSpMV"), "multiply");
    CUSPARSE.finds(1, "carried", ("uninitialized", "cusparseSpMV"), "multiply");
}

#[test]
fn a_bad_index_is_one_finding_at_the_call() {
    for (mode, finding) in [
        ("column", ("out-of-bounds", "cusparseSpMV, in `x`")),
        ("negative", ("out-of-bounds", "cusparseSpMV, in `x`")),
        ("vast", ("out-of-bounds", "cusparseSpMV, in `x`")),
        ("offset", ("out-of-bounds", "in `column indices`")),
        ("spare-room", ("api-error", "value 1 is at (0, 3)")),
    ] {
        CUSPARSE.finds(1, mode, finding, "multiply");
    }
    assert!(replays_alike_with(&CUSPARSE.program(), &["column"]));
}

#[test]
fn a_buffer_must_have_its_size_and_outlive_the_solves() {
    CUSPARSE.finds(1, "small-buffer", ("out-of-bounds", "`buffer`"), "analysis");
    CUSPARSE.finds(1, "freed-buffer", ("use-after-free", "`buffer`"), "solve");
}

#[test]
fn two_streams_need_two_buffers() {
    CUSPARSE.passes(1, "own-buffers");
    CUSPARSE.finds(1, "shared-buffer", ("race", "cusparseSpMV"), "shared");
}

#[test]
fn bad_arguments_get_their_statuses() {
    CUSPARSE.refuses(&[3, 3, 3, 3, 3, 10, 3, 3, 1, 3, 3]);
}
