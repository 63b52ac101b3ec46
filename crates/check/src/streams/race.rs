//! The findings of races between commands.

use std::ops::Range;

use engine::{Address, CodeAddress, Memory, Model, TeamThread, Witness};
use protocol::Order;

use super::class::Class;
use super::command::{Actor, Touch};
use crate::bugs::commands::{self, CommandRace, Reason};
use crate::bugs::races::Conflict;
use crate::bugs::{self, target::Target};
use crate::{Finding, Host, Location, MemoryAccess, NdRange, Role, Thread, Vocabulary, location};

/// A command's access to some byte, down to its thread and instruction if it is a launch.
pub(crate) struct Party<'a> {
    touch: &'a Touch,
    address: Address,
    witness: Option<Witness>,
}

impl<'a> Party<'a> {
    pub(super) fn at(touch: &'a Touch, kept_address: u64) -> Party<'a> {
        let address = Address(kept_address.wrapping_add(touch.shift));
        Party { touch, address, witness: touch.witnesses.as_ref().and_then(|it| it.at(address)) }
    }

    fn actor(&self) -> &'a Actor {
        &self.touch.command.actor
    }

    fn class(&self) -> Class {
        self.touch.class
    }

    fn stack(&self) -> &[CodeAddress] {
        self.witness.as_ref().map_or(&[], |witness| &witness.stack)
    }

    /// Whether both are one instruction of one launch, or one end of one call.
    fn is_like(&self, other: &Party) -> bool {
        std::ptr::eq(self.actor(), other.actor())
            && (self.class().access, self.stack()) == (other.class().access, other.stack())
    }

    pub fn command(&self, host: &dyn Host) -> commands::Command {
        let name = match self.actor() {
            Actor::Launch { kernel, .. } => debuginfo::demangle(kernel.symbol()),
            Actor::Call { site, .. } => host.call_name(*site).to_owned(),
        };
        commands::Command { action: self.touch.command.action(), name, order: self.touch.command.order }
    }

    pub fn symbol(&self) -> Option<String> {
        let Actor::Launch { kernel, .. } = self.actor() else { return None };
        Some(kernel.symbol().to_owned())
    }

    pub fn is_hips(&self, host: &dyn Host) -> bool {
        match self.actor() {
            Actor::Launch { kernel, .. } => kernel.wave_size.is_some(),
            Actor::Call { site, .. } => host.call_name(*site).starts_with("hip"),
        }
    }

    pub fn model(&self) -> Option<Model> {
        if let Actor::Launch { kernel, .. } = self.actor() { kernel.model() } else { None }
    }

    pub fn range(&self) -> Option<&'a NdRange> {
        if let Actor::Launch { range, .. } = self.actor() { range.as_deref() } else { None }
    }

    pub fn thread(&self) -> Option<Thread> {
        let id = self.witness.as_ref()?.thread?;
        let thread = Thread { in_team: self.model().map(|model| TeamThread::at(model, id)), ..id.into() };
        Some(self.range().map_or(thread, |range| range.work_item(thread)))
    }

    /// Where a kernel's node was made. A copy's is its own location.
    pub fn node(&self, host: &dyn Host) -> Vec<Location> {
        match (self.actor(), self.touch.command.order) {
            (Actor::Launch { site: Some(site), .. }, Order::Graph) => {
                location::on_host(host, *site, Role::Node)
            }
            _ => Vec::new(),
        }
    }

    pub fn locations(&self, role: Role, host: &dyn Host) -> Vec<Location> {
        match self.actor() {
            Actor::Launch { kernel, site, .. } => {
                location::launched_from(*site, kernel.program(), self.stack(), role, host)
            }
            Actor::Call { site, .. } => location::on_host(host, *site, role),
        }
    }
}

pub(super) struct Race<'a> {
    pub earlier: Party<'a>,
    pub later: Party<'a>,
    pub size: u64,
    pub reason: Option<Reason>,
}

impl<'a> Race<'a> {
    pub fn on(bytes: Range<u64>, earlier: &'a Touch, later: &'a Touch, reason: Option<Reason>) -> Race<'a> {
        let (earlier, later) = (Party::at(earlier, bytes.start), Party::at(later, bytes.start));
        Race { earlier, later, size: bytes.end - bytes.start, reason }
    }

    pub fn is_like(&self, other: &Race) -> bool {
        self.earlier.is_like(&other.earlier) && self.later.is_like(&other.later)
    }

    pub fn describe(&self, is_opencl: bool, memory: &Memory, host: &dyn Host) -> Finding {
        let &Race { ref earlier, ref later, size, reason } = self;
        let address = if reason == Some(Reason::Recycled) { earlier.address } else { later.address };
        let target = Target::at(address, memory.object_near(address).as_ref());
        let [there, here] = [earlier, later].map(|party| host.device_of(party.touch.command.context));
        let bug = CommandRace {
            conflict: Conflict {
                access: MemoryAccess::new(later.class().access, size),
                other_access: earlier.class().access.into(),
                target: target.named_by(later.range().or(earlier.range())),
            },
            own: later.command(host),
            other: earlier.command(host),
            other_device: (there != here).then_some(there),
            reason,
        };
        let model = later.model().or(earlier.model());
        let words =
            Vocabulary::of_launch(model, is_opencl).unless_hip(later.is_hips(host) || earlier.is_hips(host));
        let mut finding = bugs::describe(&bug, words, host);
        let stacks = [later.locations(Role::Fault, host), earlier.locations(Role::Other, host)];
        finding.locations.splice(0..0, stacks.concat());
        finding.locations.extend([later, earlier].into_iter().flat_map(|party| party.node(host)));
        *if later.symbol().is_some() { &mut finding.kernel } else { &mut finding.call } = Some(bug.own.name);
        finding.symbols = [later, earlier].into_iter().filter_map(Party::symbol).collect();
        finding.thread = later.thread();
        finding.others.extend(earlier.thread());
        finding
    }
}
