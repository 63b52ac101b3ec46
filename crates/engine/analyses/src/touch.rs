//! What the checks are shown of an access, and what they give back.

use ir::code::Step;
use ir::{Access, LaneMask, Transfer};
use machine::fault::FaultKind;
use machine::hazard::Hazard;
use machine::linear::Linear;
use smallvec::SmallVec;

/// Some lanes' good accesses to one global or shared object.
pub(super) struct Touch<'m> {
    pub lanes: LaneMask,
    pub linear: Linear<'m>,
}

/// An access of one instruction to one object, before it is made. `step` has a store's values.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a, 'm> {
    pub step: &'a Step,
    pub transfer: Transfer,
    pub access: Access,
    pub touch: &'a Touch<'m>,
}

pub type Touches<'m> = SmallVec<[Touch<'m>; 1]>;

pub type Hazards = Vec<(LaneMask, FaultKind)>;

pub fn hazard(lanes: LaneMask, hazard: Hazard) -> (LaneMask, FaultKind) {
    (lanes, FaultKind::Hazard(hazard))
}
