//! Each thing that can be wrong with a program, as typed data that words itself.
//!
//! A bug holds facts and no sentences. It is worded once, and nothing edits the result.

pub mod asynchrony;
pub mod calls;
pub mod commands;
pub mod control;
pub mod host;
pub mod memory;
pub mod operands;
pub mod races;
pub mod synchronisation;
pub mod target;
pub mod textures;
pub mod values;

use engine::{Party, ThreadId, UnsetSource};

use self::target::Target;
use crate::{AccessKind, Finding, Host, Kind, MemoryAccess, Role, Vocabulary, location};

pub trait Bug {
    fn kind(&self) -> Kind;

    /// One line that stands by itself, with no source position in it.
    fn message(&self, words: &Vocabulary) -> String;

    /// What would mend it.
    fn help(&self, _words: &Vocabulary) -> Option<String> {
        None
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::default()
    }
}

/// What a finding shows beside its words, and beside the thread or call that it happened in.
#[derive(Default)]
pub struct Evidence<'a> {
    pub target: Option<&'a Target>,
    pub access: Option<MemoryAccess>,
    pub other_access: Option<AccessKind>,
    /// The other threads of the launch that are involved.
    pub others: &'a [Party],
    /// One that has ended, and so is at no place.
    pub ended: Option<ThreadId>,
    /// Where an unset value was first read.
    pub source: Option<&'a UnsetSource>,
}

impl<'a> Evidence<'a> {
    fn of(target: &'a Target) -> Evidence<'a> {
        Evidence { target: Some(target), ..Evidence::default() }
    }
}

/// All of a finding that doesn't depend on where the bug happened. The caller puts those places first.
pub fn describe(bug: &dyn Bug, words: &Vocabulary, host: &dyn Host) -> Finding {
    let Evidence { target, access, other_access, others, ended, source } = bug.evidence();
    let mut finding = Finding {
        help: bug.help(words),
        access,
        other_access,
        others: others.iter().map(|other| other.thread).chain(ended).map(Into::into).collect(),
        ..Finding::new(bug.kind(), bug.message(words))
    };
    if let Some(source) = source
        && let Some(program) = host.program(source.program)
    {
        finding.locations = location::on_device(&program, &source.stack, Role::Source);
    }
    if let Some(target) = target {
        finding.address = target.address.map(|address| address.0);
        finding.object = target.object.clone();
        for (origin, role) in [(&target.allocated, Role::Allocated), (&target.freed, Role::Freed)] {
            finding.locations.extend(origin.iter().flat_map(|it| location::of_origin(host, it, role)));
        }
    }
    finding
}
