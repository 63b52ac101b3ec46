//! Watchpoints: breakpoints on data, in any memory space or in a register.

use std::ops::Range;

use debuginfo::{DebugInfo, Type};
use engine::{Access, Address, CodeAddress, Lanes, Space, ThreadId, ThreadView, WarpView};

use crate::breakpoints::Breakpoints;
use crate::expression::{self, Evaluator};
use crate::focus::Thread;
use crate::frame::{levels_at, locate, modules_of};
use crate::link::LaunchKey;
use crate::scope::{Scope, Site};
use crate::{CodeLocation, Error, Inspector, Result, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchKind {
    /// A write that changes the value.
    Write,
    Read,
    Access,
}

/// What a watchpoint watches.
#[derive(Debug, Clone)]
pub struct Watch {
    pub kind: WatchKind,
    pub(crate) ty: Type,
    pub(crate) subject: Subject,
    /// `None` for what outlives a block.
    pub(crate) owner: Option<Owner>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Subject {
    Memory(Address),
    /// A variable that moves from register to register, by the address of its description.
    Registers {
        variable: usize,
        level: usize,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Owner {
    pub launch: LaunchKey,
    pub thread: Thread,
    /// How many frames the thread has while it is in the variable's. 0 for the block's shared memory.
    pub depth: usize,
}

/// An access to a watched value.
#[derive(Debug, Clone)]
pub struct Touch {
    pub access: Access,
    /// In the order of the motion, so backwards `old` is the later one. `None` if it did not change.
    pub old: Option<Value>,
    pub new: Value,
    pub thread: ThreadId,
    /// How many more lanes of its warp did the same in that instruction.
    pub others: usize,
    pub location: Option<CodeLocation>,
    /// Why the watchpoint's condition could not be tested.
    pub error: Option<Error>,
}

/// A watchpoint that wants a stop.
pub(crate) struct Alarm {
    pub number: u32,
    pub thread: Thread,
    /// `None` if the variable's function has returned.
    pub touch: Option<Touch>,
}

/// The enabled watchpoints of one launch.
#[derive(Default)]
pub(crate) struct Watchers {
    pub all: Vec<Watcher>,
    pub alarms: Vec<Alarm>,
}

pub(crate) struct Watcher {
    pub number: u32,
    pub watch: Watch,
    condition: Option<String>,
    /// Whether an access counts only if it changes the value.
    pub needs_change: bool,
    /// For registers: the last value that there was, and the last instruction of the variable's frame.
    pub last: Option<Value>,
    previous: Option<CodeAddress>,
}

/// The innermost place in the user's own source, or else the innermost of all.
pub(crate) fn users_location(modules: &[&DebugInfo], stack: &[CodeAddress]) -> Option<CodeLocation> {
    let sites = stack.iter().flat_map(|&point| {
        (0..=innermost(modules, point).level).rev().map(move |level| Site { point, level })
    });
    let mut locations = sites.filter_map(|site| locate(modules, site));
    locations.clone().find(is_users).or_else(|| locations.next())
}

pub(crate) fn is_users(location: &CodeLocation) -> bool {
    location.source.as_ref().is_some_and(|source| sources::is_users_file(&source.file))
}

fn innermost(modules: &[&DebugInfo], point: CodeAddress) -> Site {
    Site { point, level: levels_at(modules, point).len().saturating_sub(1) }
}

impl Watcher {
    fn new(number: u32, watch: Watch, condition: Option<String>) -> Watcher {
        Watcher {
            number,
            needs_change: watch.kind == WatchKind::Write,
            watch,
            condition,
            last: None,
            previous: None,
        }
    }

    pub fn of_every_write(watch: Watch) -> Watcher {
        Watcher { needs_change: false, ..Watcher::new(0, watch, None) }
    }

    /// The thread whose every instruction matters, if it is among the warp's active lanes.
    pub fn follows(&self, warp: &WarpView) -> Option<Owner> {
        let is_active =
            |owner: &Owner| owner.thread.is_in(warp) && warp.active().contains(owner.thread.lane());
        self.followed().filter(is_active)
    }

    fn followed(&self) -> Option<Owner> {
        self.watch
            .owner
            .filter(|owner| owner.depth > 1 || matches!(self.watch.subject, Subject::Registers { .. }))
    }

    /// What the thread's registers hold of the variable now.
    pub fn in_registers(&self, modules: &[&DebugInfo], thread: &ThreadView) -> Option<Value> {
        let (Subject::Registers { variable, level }, stack) = (self.watch.subject, thread.stack()) else {
            return None;
        };
        let frame = stack.len().checked_sub(self.watch.owner?.depth)?;
        let site = Some(Site { point: *stack.get(frame)?, level });
        let scope = Scope { modules, site, thread: Some((thread, frame)) };
        let variable = scope.variables().ok()?.find(|&found| std::ptr::from_ref(found).addr() == variable)?;
        scope
            .value_of(variable)
            .and_then(|value| value.detached(&scope))
            .ok()
            .filter(|value| !value.is_unavailable())
    }

    /// Whether the condition lets the thread stop, with the reason if it can't be tested.
    pub fn admits(
        &self,
        modules: &[&DebugInfo],
        thread: &ThreadView,
        history: &crate::History,
    ) -> Result<bool> {
        let Some(text) = &self.condition else { return Ok(true) };
        let site = thread.stack().first().map(|&point| innermost(modules, point));
        let scope = Scope { modules, site, thread: Some((thread, 0)) };
        Evaluator::new(&scope, history).is_true(&expression::parse(text, &scope)?)
    }

    /// What the warp's last instruction means to this watchpoint.
    pub fn judge(
        &self,
        modules: &[&DebugInfo],
        warp: &WarpView,
        touch: &engine::Touch,
        history: &crate::History,
    ) -> Option<Alarm> {
        let mut after = vec![0; touch.before.len()];
        warp.thread(touch.lanes.first()?.0).read(touch.address, &mut after).ok()?;
        let has_changed = |part: &Range<usize>| touch.before[part.clone()] != after[part.clone()];
        let lanes = touch.lanes.iter().filter(|(_, part)| !self.needs_change || has_changed(part));
        let mut lanes: Vec<_> = lanes
            .map(|(lane, part)| (*lane, part, self.admits(modules, &warp.thread(*lane), history)))
            .filter(|(.., verdict)| *verdict != Ok(false))
            .collect();
        // Outside `simd` loops a warp's lanes are one OpenMP thread.
        if warp.thread(0).in_team().is_some_and(|in_team| in_team.lane.is_none()) {
            lanes.dedup_by(|later, earlier| later.1 == earlier.1);
        }
        let (others, first) = (lanes.len().checked_sub(1)?, lanes[0].1);
        // Of lanes that store to the same bytes, the last one's value stays.
        let chosen = lanes.iter().rposition(|(_, part, _)| touch.access == Access::Write && *part == first);
        let (lane, _, verdict) = lanes.swap_remove(chosen.unwrap_or(0));
        let value = |bytes| Value::from_bytes(self.watch.ty.clone(), bytes);
        let touch = Touch {
            access: touch.access,
            old: (touch.before != after).then(|| value(&touch.before)),
            new: value(&after),
            thread: warp.thread(lane).id(),
            others,
            location: users_location(modules, &touch.stack),
            error: verdict.err(),
        };
        let thread = Thread::of(&warp.thread(lane));
        Some(Alarm { number: self.number, thread, touch: Some(touch) })
    }

    /// Looks at the followed thread before one of its instructions.
    fn follow(&mut self, modules: &[&DebugInfo], warp: &WarpView, history: &crate::History) -> Option<Alarm> {
        let Owner { thread, depth, .. } = self.follows(warp)?;
        if warp.depth() != depth {
            return (warp.depth() < depth).then_some(Alarm { number: self.number, thread, touch: None });
        }
        let (view, previous) = (warp.thread(thread.lane()), self.previous.replace(warp.at()));
        let new = self
            .in_registers(modules, &view)
            .filter(|new| !self.last.as_ref().is_some_and(|last| last.is_like(new)))?;
        let old = self.last.replace(new.clone()).unwrap_or_else(|| Value::unavailable(new.ty.clone()));
        let verdict = Some(self.admits(modules, &view, history)).filter(|verdict| *verdict != Ok(false))?;
        let location = users_location(modules, previous.as_slice());
        let touch = Touch { error: verdict.err(), ..Touch::assignment(old, new, view.id(), location) };
        Some(Alarm { number: self.number, thread, touch: Some(touch) })
    }
}

impl Touch {
    pub(crate) fn assignment(
        old: Value,
        new: Value,
        thread: ThreadId,
        location: Option<CodeLocation>,
    ) -> Touch {
        Touch { access: Access::Write, old: Some(old), new, thread, others: 0, location, error: None }
    }
}

impl Watchers {
    /// Takes up the values that registers have now.
    pub fn new(mut all: Vec<Watcher>, loan: &crate::link::Loan) -> Watchers {
        for watcher in &mut all {
            let Some(Owner { thread, depth, .. }) = watcher.followed() else { continue };
            let Some(view) = loan.grid.thread(&loan.memory, thread.block, thread.index) else { continue };
            watcher.last = watcher.in_registers(&modules_of(view.program()), &view);
            watcher.previous = view.stack().into_iter().rev().nth(depth - 1);
        }
        Watchers { all, alarms: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn for_engine(&self) -> engine::Watches {
        let memory = self.all.iter().filter_map(|Watcher { number, watch, .. }| {
            let Subject::Memory(address) = watch.subject else { return None };
            let Thread { block, index, .. } = watch.owner.map_or(Thread::FIRST, |owner| owner.thread);
            let (reads, writes) = (watch.kind != WatchKind::Write, watch.kind != WatchKind::Read);
            Some(engine::Watched {
                id: *number,
                address,
                len: watch.ty.size(),
                reads,
                writes,
                block,
                thread: index,
            })
        });
        let followed = self.all.iter().filter_map(Watcher::followed);
        let followed = followed.map(|Owner { thread, .. }| (thread.block, thread.warp()));
        engine::Watches { memory: memory.collect(), followed: followed.collect() }
    }

    /// Going forwards: notes the alarms, and gives the lanes that must stop for them.
    pub fn test(&mut self, modules: &[&DebugInfo], warp: &WarpView, history: &crate::History) -> Lanes {
        let known = self.alarms.len();
        for watcher in &mut self.all {
            let touches = warp.touches().iter().filter(|touch| touch.id == watcher.number);
            self.alarms.extend(touches.filter_map(|touch| watcher.judge(modules, warp, touch, history)));
            self.alarms.extend(watcher.follow(modules, warp, history));
        }
        if self.alarms.len() > known { Lanes::ALL } else { Lanes::NONE }
    }
}

impl Breakpoints {
    pub fn watchers(&self, loan: &crate::link::Loan) -> Watchers {
        let watchers = self.iter().filter(|breakpoint| breakpoint.is_enabled).filter_map(|breakpoint| {
            let watch = breakpoint.watch.clone()?;
            let is_here = watch.owner.is_none_or(|owner| owner.launch == loan.key());
            is_here.then(|| Watcher::new(breakpoint.number, watch, breakpoint.condition.clone()))
        });
        Watchers::new(watchers.collect(), loan)
    }
}

/// A watch on the bytes that the expression names now, with their value.
pub(crate) fn watch_of(inspector: Inspector, text: &str, kind: WatchKind) -> Result<(Watch, Value)> {
    let ((view, focus), frames) = (inspector.focused().ok_or(Error::NoFocus)?, inspector.frames());
    let (frame, modules) =
        (frames.get(focus.selected_frame).ok_or(Error::NoFocus)?, &modules_of(view.program()));
    let scope = Scope { modules, site: Some(frame.site), thread: Some((&view, frame.real)) };
    let value = Evaluator::new(&scope, inspector.history).value(&expression::parse(text, &scope)?)?;
    let value = match value.ty.resolved() {
        debuginfo::TypeKind::Reference { target, .. } => {
            Value::at(target.clone(), value.target_address(&scope)?)
        }
        _ => value,
    };
    let owner = Owner { launch: focus.launch, thread: focus.thread, depth: view.stack().len() - frame.real };
    let variable = scope.variables()?.find(|variable| variable.name == text.trim());
    let value = value.loaded(&scope)?;
    let (subject, owner) = match (value.address().map(Address), variable) {
        _ if value.ty.size() == 0 => {
            return Err(Error::new(format!(
                "The size of `{text}' is unknown. Name a part of it, as in `*p@16'."
            )));
        }
        (Some(address), _) => match view.space_of(address) {
            Space::Shared => (Subject::Memory(view.resolve(address)), Some(Owner { depth: 0, ..owner })),
            // What a pointer leads to may be a caller's, and outlive this frame.
            Space::Local if scope.variables()?.any(|variable| is_inside(&scope, variable, address)) => {
                (Subject::Memory(view.resolve(address)), Some(owner))
            }
            Space::Local | Space::Param => {
                (Subject::Memory(view.resolve(address)), Some(Owner { depth: 1, ..owner }))
            }
            _ => (Subject::Memory(address), None),
        },
        (None, Some(variable)) if kind == WatchKind::Write => (
            Subject::Registers { variable: std::ptr::from_ref(variable).addr(), level: frame.site.level },
            Some(owner),
        ),
        (None, Some(_)) => {
            return Err(Error::new(format!(
                "`{text}' is in a register, where only its changes can be watched."
            )));
        }
        (None, None) => {
            return Err(Error::new(format!("`{text}' is neither a variable nor a value in device memory.")));
        }
    };
    Ok((Watch { kind, ty: value.ty.clone(), subject, owner }, value))
}

fn is_inside(scope: &Scope, variable: &debuginfo::Variable, address: Address) -> bool {
    let bounds = scope.value_of(variable).ok().and_then(|value| Some((value.address()?, value.ty.size())));
    bounds.is_some_and(|(start, size)| address.0.wrapping_sub(start) < size)
}
