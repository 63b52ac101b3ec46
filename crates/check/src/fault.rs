//! Findings from the faults of a launch: which bug each is, and where it happened.

use debuginfo::Action;
use engine::{Address, Awaited, CodeAddress, Fault, FaultKind, Hazard, Kernel, Miss, Misuse, Problem, Race};

use crate::bugs::asynchrony::{
    AbsentBlock, CopyOutlivesBlock, MisalignedCopy, OperandsDiffer, RegisterRace, StuckPhase, Unawaited,
    UnderalignedCopy, UnsetMbarrier,
};
use crate::bugs::control::{BadJump, FailedAssertion, StackOverflow, Timeout, Trap};
use crate::bugs::memory::{BadAccess, BadFree, Stray};
use crate::bugs::operands::BadOperand;
use crate::bugs::races::{Conflict, Reason, ThreadRace, Within};
use crate::bugs::synchronisation::{BarrierDivergence, Deadlock, Wait, WrongArrival, WrongLanes};
use crate::bugs::target::Target;
use crate::bugs::textures::BadTexture;
use crate::bugs::values::{NotFinite, UnsetUse};
use crate::bugs::{self, Bug};
use crate::{Finding, Host, Location, MemoryAccess, ObjectClass, Role, Vocabulary, location, offload};

impl Finding {
    /// `None` for [`FaultKind::Unsupported`] and [`FaultKind::Averted`], which are no bugs of the program's.
    pub fn from_fault(fault: &Fault, kernel: &Kernel, host: &dyn Host) -> Option<Finding> {
        let scene = Scene { fault, kernel, host };
        let bug = scene.bug()?;
        let (model, range) = (kernel.model(), host.nd_range());
        let words = Vocabulary::of_launch(model, range.is_some()).unless_hip(kernel.wave_size.is_some());
        let mut finding = bugs::describe(&*bug, words, host);

        let own = scene.own_stack();
        let launch = location::of_launch(&own, host);
        let node = host.node_site().map(|site| location::on_host(host, site, Role::Node));
        let others = bug.evidence().others.iter();
        let others =
            others.flat_map(|it| location::in_launch(kernel.program(), &it.stack, Role::Other, host));
        finding.locations.splice(0..0, own.into_iter().chain(others));
        finding.locations.extend(launch.into_iter().chain(node.unwrap_or_default()));
        finding.count = fault.count;
        finding.kernel = Some(debuginfo::demangle(kernel.symbol()));
        finding.symbols = vec![kernel.symbol().to_owned()];
        finding.thread = Some(fault.thread.into());
        if let Some(model) = model {
            offload::number_threads(&mut finding, model, fault);
            offload::show_constructs(&mut finding, kernel, host);
        } else if let Some(range) = range {
            finding.thread.iter_mut().chain(&mut finding.others).for_each(|it| *it = range.work_item(*it));
        }
        Some(finding)
    }
}

/// A fault, with what else tells which bug it is.
struct Scene<'a> {
    fault: &'a Fault,
    kernel: &'a Kernel,
    host: &'a dyn Host,
}

impl<'a> Scene<'a> {
    fn bug(&self) -> Option<Box<dyn Bug + 'a>> {
        Some(match &self.fault.kind {
            FaultKind::Access { access, address, size, miss, .. } => {
                Box::new(self.bad_access(MemoryAccess::new(*access, *size), *address, miss))
            }
            FaultKind::InvalidFree { address, object } => {
                Box::new(BadFree::new("free", *address, object.as_deref(), self.host))
            }
            FaultKind::Assert { expression, .. } => Box::new(FailedAssertion { expression }),
            FaultKind::Trap => Box::new(Trap),
            FaultKind::StackOverflow => Box::new(StackOverflow),
            FaultKind::BadTarget { address } => Box::new(BadJump(Target::at(*address, None))),
            FaultKind::Texture(fault) => Box::new(BadTexture::new(fault)),
            FaultKind::Hazard(hazard) => self.hazard(hazard),
            FaultKind::Misuse(misuse) => self.misuse(misuse),
            FaultKind::Deadlock { spinning, others, awaited } => match awaited.as_deref() {
                Some(&Awaited::Mbarrier { ref target, arrivals, bytes }) => {
                    Box::new(StuckPhase { target: self.target(target), arrivals, bytes, others })
                }
                Some(&Awaited::Barrier { number, expected, arrived }) => {
                    Box::new(Deadlock { wait: Wait::Counted { number, expected, arrived }, others })
                }
                Some(Awaited::Cluster) => Box::new(Deadlock { wait: Wait::InCluster, others }),
                None => {
                    Box::new(Deadlock { wait: if *spinning { Wait::Spin } else { Wait::InBlock }, others })
                }
            },
            FaultKind::Timeout { limit, others } => {
                Box::new(Timeout { limit: *limit, has_started: !self.kernel.is_overdue(), others })
            }
            FaultKind::Unsupported(_) | FaultKind::Averted => return None,
        })
    }

    fn hazard(&self, hazard: &'a Hazard) -> Box<dyn Bug + 'a> {
        match *hazard {
            Hazard::Earlier(_) => unreachable!("the engine logs the earlier fault itself"),
            Hazard::Race(ref race) => Box::new(self.race(race)),
            Hazard::Unawaited(ref race, missing) => {
                Box::new(Unawaited { conflict: self.conflict(race), other: &race.other, missing })
            }
            Hazard::Unset { usage, ref source } => Box::new(UnsetUse::new(usage, source)),
            Hazard::BarrierDivergence { ref other, absent } => Box::new(match (other, absent) {
                (Some(other), None) => BarrierDivergence::Apart(other),
                (Some(other), Some(_)) => BarrierDivergence::Ends(other),
                (None, ended) => BarrierDivergence::Outlives(ended),
            }),
            Hazard::BadArrival(arrival, ref other) => {
                Box::new(WrongArrival { arrival, other: other.as_ref() })
            }
            Hazard::EarlyResult(ref other) => Box::new(RegisterRace::EarlyResult(other)),
            Hazard::EarlyRegister(ref other) => Box::new(RegisterRace::EarlyLoad(other)),
            Hazard::UnfencedProduct(ref other) => Box::new(RegisterRace::Unfenced(other.as_ref())),
            Hazard::OperandsDiffer { ref other, is_descriptor } => {
                Box::new(OperandsDiffer { other, is_descriptor })
            }
            Hazard::OutsideMask { mask } => Box::new(WrongLanes::OutsideMask { mask }),
            Hazard::MasksDisagree { mask, other_mask, ref other } => {
                Box::new(WrongLanes::MasksDisagree { mask, other_mask, other })
            }
            Hazard::LanesMissing { lacks_warps: true, .. } => Box::new(WrongLanes::PartialWarpgroup),
            Hazard::LanesMissing { present, .. } => Box::new(WrongLanes::PartialWarp { present }),
            Hazard::NotFinite { nan } => Box::new(NotFinite { is_nan: nan }),
        }
    }

    fn misuse(&self, misuse: &'a Misuse) -> Box<dyn Bug + 'a> {
        match *misuse {
            Misuse::Operand(operand) => Box::new(BadOperand(operand)),
            Misuse::Misaligned { ref target, alignment } => {
                Box::new(MisalignedCopy { target: self.target(target), alignment })
            }
            Misuse::Underaligned { ref target, alignment, declared } => {
                Box::new(UnderalignedCopy { target: self.target(target), alignment, declared })
            }
            Misuse::UnsetMbarrier(ref target) => Box::new(UnsetMbarrier(self.target(target))),
            Misuse::OutlivesBlock { ref target, access } => Box::new(CopyOutlivesBlock {
                target: self.target(target),
                reads: access == engine::Access::Read,
            }),
            Misuse::AbsentBlock { ref target, block, absence } => {
                Box::new(AbsentBlock { target: self.target(target), block, absence })
            }
        }
    }

    fn target(&self, target: &engine::Target) -> Target {
        Target::at(target.address, target.object.as_ref()).named_by(self.host.nd_range())
    }

    fn bad_access(&self, access: MemoryAccess, address: Address, miss: &Miss) -> BadAccess {
        let bug = BadAccess::new(access, address, miss, self.host);
        let is_never_mapped = self.kernel.model().is_some()
            && miss.problem == Problem::Unmapped
            && (bug.stray == Some(Stray::Host) || self.host.is_lost_pointer(address));
        let stray = if is_never_mapped { Some(Stray::NeverMapped) } else { bug.stray };
        BadAccess { stray, target: bug.target.named_by(self.host.nd_range()), ..bug }
    }

    fn conflict(&self, race: &Race) -> Conflict {
        Conflict {
            access: MemoryAccess::new(race.access, race.size),
            other_access: race.other_access.into(),
            target: Target::at(race.address, race.object.as_ref()).named_by(self.host.nd_range()),
        }
    }

    fn race(&self, race: &'a Race) -> ThreadRace<'a> {
        let conflict = self.conflict(race);
        let within = match conflict.target.class() {
            _ if race.cause == Some(engine::RaceCause::NarrowScope) => Within::Grid,
            _ if race.other.thread == self.fault.thread && race.cause.is_some() => Within::Thread,
            _ if race.same_warp => Within::Warp,
            _ if race.other.thread.block == self.fault.thread.block => Within::Block,
            Some(ObjectClass::Shared | ObjectClass::DynamicShared) => Within::Cluster,
            _ => Within::Grid,
        };
        let tops = [self.fault.stack.first(), race.other.stack.first()];
        let action = |top: Option<&CodeAddress>| {
            let CodeAddress { module, function, statement } = *top?;
            Some(self.kernel.program().debug_info(module).instruction(function, statement)?.action)
        };
        let actions = tops.map(action);
        let asynchrony = actions.iter().find_map(|action| match action {
            Some(Action::AsynchronousCopy) => Some(Reason::AsynchronousCopy),
            Some(Action::AsynchronousProduct) => Some(Reason::AsynchronousProduct),
            _ => None,
        });
        let fetch = actions.contains(&Some(Action::TextureFetch)).then_some(Reason::TextureFetch);
        let reason = fetch.or(asynchrony).or(race.cause.map(Reason::Cause));
        ThreadRace { conflict, other: &race.other, within, reason }
    }

    fn own_stack(&self) -> Vec<Location> {
        let mut stack = location::in_launch(self.kernel.program(), &self.fault.stack, Role::Fault, self.host);
        if let FaultKind::Assert { file, line, function, .. } = &self.fault.kind
            && let Some(first) = stack.first_mut().filter(|first| !first.has_source())
        {
            // An assertion carries its own position, so it needs no line information.
            (first.file, first.line, first.function) = (file.clone(), *line, function.clone());
            (first.ptx, first.is_machine_code) = (None, false);
        }
        stack
    }
}
