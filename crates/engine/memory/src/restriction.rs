//! What one launch may not do to objects that are otherwise in reach.

use std::sync::Arc;

use ir::address::offset_within;
use ir::{Access, Address};

use crate::Memory;
use crate::backing::Region;
use crate::object::{Miss, Object, Problem};
use crate::permissions::{Permissions, allowed};
use crate::pools::Pools;

/// A rule for a range within one object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Restriction {
    pub base: Address,
    pub size: u64,
    pub rule: Rule,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Where an object has windows, each access to it must lie within one that allows it.
    Window { read: bool, write: bool },
    /// The host is using the range. The launch may read it only if the host just reads too.
    Mapped { host_writes: bool },
}

impl Restriction {
    fn allows(&self, is_write: bool) -> bool {
        match self.rule {
            Rule::Window { read, write } => (is_write && write) || (!is_write && read),
            Rule::Mapped { host_writes } => !host_writes && !is_write,
        }
    }

    fn is_window(&self) -> bool {
        matches!(self.rule, Rule::Window { .. })
    }

    fn is_in(&self, region: Region) -> bool {
        self.base.0.wrapping_sub(region.base) < region.size
    }
}

/// An access, or a range that holds several, within a live object.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub region: Region,
    pub address: Address,
    pub size: u64,
    pub access: Access,
    /// The values of the launch's arguments that its address comes from. Empty if that isn't known.
    pub pointers: &'a [Address],
}

#[derive(Debug, Clone, Default)]
pub struct Restrictions {
    pub ranges: Vec<Restriction>,
    /// These two are as the program had declared them when it asked for the launch.
    pub pools: Option<Arc<Pools>>,
    /// The narrowest scope comes first.
    pub permissions: Vec<Arc<Permissions>>,
}

impl Restrictions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.pools.is_none() && self.permissions.is_empty()
    }

    /// Whether accesses to the region need [`Restrictions::refusal`].
    #[inline]
    pub fn guards(&self, region: Region, write: bool) -> bool {
        let narrows = |it: &Restriction| !it.allows(write) || (it.is_window() && it.size < region.size);
        self.ranges.iter().any(|it| it.is_in(region) && narrows(it))
            || self.pools.as_ref().is_some_and(|it| it.divides(region.base, region.base + region.size))
            || self.permissions.iter().any(|scope| scope.concerns(region.base))
    }

    /// Whether all accesses in the range are allowed. It may say no though they are.
    pub fn allow_all(&self, memory: &Memory, span: Attempt) -> bool {
        let is_uniform = |pools: &Arc<Pools>| match pools.part_of(span.address, span.size) {
            Ok(part) => part.is_some() || pools.is_plain(span.address, span.size),
            Err(_) => false,
        };
        self.pools.as_ref().is_none_or(is_uniform) && self.refusal(memory, span).is_none()
    }

    pub fn refusal(&self, memory: &Memory, attempt: Attempt) -> Option<Miss> {
        self.by_ranges(memory, attempt).or_else(|| self.by_declarations(memory, attempt))
    }

    fn by_ranges(&self, memory: &Memory, attempt: Attempt) -> Option<Miss> {
        let Attempt { region, address, size, access, pointers } = attempt;
        let (start, end, write) = (address.0, address.0 + size, access != Access::Read);
        let all = self.ranges.iter().filter(|restriction| restriction.is_in(region));
        let windows = all.clone().filter(|restriction| restriction.is_window());
        let is_traced = windows.clone().any(|window| pointers.contains(&window.base));
        let windows = windows.filter(|window| !is_traced || pointers.contains(&window.base));
        let mut around = windows.clone().filter(|w| offset_within((w.base.0, w.size), start, size).is_some());
        let miss = |problem, window: Option<&Restriction>| {
            let object = memory.object_near(address)?;
            let (base, size) = window.map_or((object.base, object.size), |window| (window.base, window.size));
            Some(Object { base, size, ..object }.miss(problem))
        };
        if !around.clone().any(|window| window.allows(write)) {
            if let Some(window) = around.next() {
                return miss(if write { Problem::ReadOnly } else { Problem::WriteOnly }, Some(window));
            }
            let distance =
                |w: &&Restriction| w.base.0.saturating_sub(start).max(end.saturating_sub(w.base.0 + w.size));
            if let Some(nearest) = windows.min_by_key(distance) {
                return miss(Problem::OutOfBounds, Some(nearest));
            }
        }
        let mut mapped = all.filter(|restriction| !restriction.is_window() && !restriction.allows(write));
        mapped
            .find(|m| m.base.0 < end && start < m.base.0 + m.size)
            .and_then(|_| miss(Problem::Mapped, around.next()))
    }

    fn by_declarations(&self, memory: &Memory, attempt: Attempt) -> Option<Miss> {
        let part = match self.pools.as_ref().map_or(Ok(None), |pools| part_of(pools, attempt)) {
            Ok(part) => part,
            Err(miss) => return Some(miss),
        };
        // A kernel's variables and its heap are none of the host's to hand out.
        if self.permissions.is_empty() || !memory.is_from_host(attempt.address) {
            return None;
        }
        let owner = memory.owner(attempt.address)?;
        let problem = allowed(&self.permissions, part, attempt.region.base, owner).refusal(attempt.access)?;
        Some(part.cloned().or_else(|| memory.object_near(attempt.address))?.miss(problem))
    }
}

/// The part of a pool that the access lies in, which must be one that its pointers lead to.
fn part_of<'p>(pools: &'p Pools, attempt: Attempt) -> Result<Option<&'p Object>, Miss> {
    let Attempt { region, address, size, pointers, .. } = attempt;
    let Some(part) = pools.part_of(address, size)? else { return Ok(None) };
    let mut strayed_from = None;
    for &pointer in pointers.iter().filter(|it| it.0.wrapping_sub(region.base) <= region.size) {
        // A pointer to one part's start is also one to the end of the part before.
        let leads_here = pointer.0.wrapping_sub(part.base.0) <= part.size;
        match pools.bounds_of(pointer).filter(|own| !leads_here && own.offset_of(address, size).is_none()) {
            Some(own) => strayed_from = Some(own),
            None => return Ok(Some(part)),
        }
    }
    strayed_from.map_or(Ok(Some(part)), |own| Err(own.miss(Problem::OutOfBounds)))
}
