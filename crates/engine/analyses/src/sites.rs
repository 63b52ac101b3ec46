//! Small numbers for instructions together with the calls that led to them.

use std::sync::{Arc, Mutex};

use ir::CodeAddress;
use ir::code::{Code, Pc};
use machine::runner::Runner;
use memory::lock;
use rustc_hash::FxHashMap;

use crate::races::shadow::CALL_SITES;
use crate::state::BlockAnalyses;

/// A site has only this many of the innermost frames.
pub(crate) const DEEPEST_SITE: usize = 16;

/// A step's own number is its `pc`; the sites inside calls follow.
#[derive(Default)]
pub struct Sites(Mutex<Nested>);

#[derive(Default)]
struct Nested {
    stacks: Vec<Box<[Pc]>>,
    numbers: FxHashMap<Box<[Pc]>, u32>,
}

#[derive(Clone, Default)]
pub struct SiteCache {
    sites: FxHashMap<u64, u32>,
    /// The numbers of unset values' sources, by site and object.
    pub sources: FxHashMap<(u32, u64), u32>,
}

impl Sites {
    pub fn frames(&self, code: &Code, site: u32) -> Box<[Pc]> {
        match (site as usize).checked_sub(code.steps.len()) {
            Some(index) => lock(&self.0).stacks[index].clone(),
            None => [site].into(),
        }
    }

    pub fn pc(&self, code: &Code, site: u32) -> Pc {
        (site as usize).checked_sub(code.steps.len()).map_or(site, |index| lock(&self.0).stacks[index][0])
    }

    pub fn stack(&self, code: &Code, site: u32) -> Arc<[CodeAddress]> {
        self.frames(code, site).iter().map(|&pc| code.point(pc)).collect()
    }
}

#[inline]
pub(crate) fn site(runner: &Runner, watch: &mut BlockAnalyses) -> u32 {
    if runner.path.depth == 0 { runner.path.pc } else { nested_site(runner, watch) }
}

fn nested_site(runner: &Runner, watch: &mut BlockAnalyses) -> u32 {
    let frames = || runner.warp.frames(runner.path).take(DEEPEST_SITE).map(|frame| frame.pc);
    let digest = frames().fold(0u64, |digest, pc| {
        (digest.rotate_left(29) ^ u64::from(pc)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    });
    *watch.sites.sites.entry(digest).or_insert_with(|| {
        let (stack, nested) = (frames().collect::<Box<[Pc]>>(), &mut *lock(&watch.launch.sites.0));
        if !nested.numbers.contains_key(&stack) && nested.stacks.len() < CALL_SITES as usize {
            nested.numbers.insert(stack.clone(), (runner.code.steps.len() + nested.stacks.len()) as u32);
            nested.stacks.push(stack.clone());
        }
        nested.numbers.get(&stack).copied().unwrap_or(runner.path.pc)
    })
}
