//! An access, with all that the race check has found out about it.

use std::cell::RefCell;

use ir::code::Step;
use ir::{Access, Transfer};

use crate::races::accessor::Accessor;
use crate::races::cells::{Class, Classes};
use crate::races::disputes::Disputes;
use crate::races::ordering::BlockOrder;
use crate::races::postings::Heard;
use crate::races::repeats::Repeats;
use crate::state::LaunchAnalyses;
use crate::touch::Touch;

/// An access of one instruction to one object.
pub(crate) struct Checked<'a, 'm> {
    pub launch: &'a LaunchAnalyses,
    pub step: &'a Step,
    pub transfer: Transfer,
    pub access: Access,
    pub class: Class,
    pub touch: &'a Touch<'m>,
    pub accessor: Accessor<'a>,
    /// If a barrier has settled all other stamps, the classes that have come since.
    pub recent: Option<Classes>,
    pub order: &'a BlockOrder,
    pub repeats: &'a RefCell<Repeats>,
    pub disputes: &'a RefCell<Disputes>,
    pub heard: &'a RefCell<Heard>,
}
