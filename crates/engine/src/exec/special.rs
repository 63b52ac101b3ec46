//! The values of special registers.

use super::{Flow, Runner};
use crate::WARP_SIZE;
use crate::code::Step;
use crate::ir::Special;
use crate::lower::PROCESSORS;
use crate::simd::Row;

/// Time passes only when a block looks at its clock, which keeps runs repeatable and ends timed waits.
const TICKS_PER_READING: u64 = 1000;

impl Runner<'_, '_> {
    #[inline(always)]
    pub(super) fn special(&mut self, step: &Step, special: Special) -> Flow {
        match special {
            Special::Block(axis) => self.set(step.rows.outs[0], &Row::splat(self.block.position.axis(axis))),
            _ => self.other_special(step, special),
        }
        Flow::Next
    }

    fn other_special(&mut self, step: &Step, special: Special) {
        let launched = self.cx.launched;
        let (launch, first) = (&launched.launch, self.warp.number * WARP_SIZE);
        let mut each = |value: &dyn Fn(u32) -> u32| {
            self.set(step.rows.outs[0], &Row::from_fn(|lane| value(lane as u32)))
        };
        let uniform = match special {
            Special::Thread(0) => return each(&|lane| (first + lane) % launch.block.x),
            Special::Thread(1) => return each(&|lane| (first + lane) / launch.block.x % launch.block.y),
            Special::Thread(_) => return each(&|lane| (first + lane) / (launch.block.x * launch.block.y)),
            Special::Lane => return each(&|lane| lane),
            Special::LaneMask { below, own, above } => {
                let pick = |wanted: bool, lanes: u32| if wanted { lanes } else { 0 };
                return each(&|lane| {
                    pick(below, (1 << lane) - 1) | pick(own, 1 << lane) | pick(above, !1 << lane)
                });
            }
            Special::BlockSize(axis) => launch.block.axis(axis).into(),
            Special::Block(axis) => self.block.position.axis(axis).into(),
            Special::GridSize(axis) => launch.grid.axis(axis).into(),
            Special::Warp => self.warp.number.into(),
            Special::Processor => self.block.index % u64::from(PROCESSORS),
            Special::GridId => launch.id,
            Special::GridBarrier => launch.cooperative.map_or(0, |workspace| workspace.0),
            Special::Environment(index) => {
                launch.environment.get(usize::from(index)).map_or(0, |&n| n.into())
            }
            Special::DynamicSharedSize => launch.dynamic_shared.into(),
            Special::TotalSharedSize => {
                u64::from(launched.kernel.static_shared_bytes()) + u64::from(launch.dynamic_shared)
            }
            Special::ActiveLanes => self.path.lanes.0.into(),
            Special::Cluster(value) => launch.cluster_value(self.block.position, value).into(),
            Special::Clock => {
                self.block.clock +=
                    TICKS_PER_READING + self.block.cluster.as_ref().map_or(0, |it| it.haste());
                self.block.clock
            }
        };
        self.set_uniform(&step.rows.outs[..step.out_count.into()], uniform);
    }
}
