//! The observer and the executor of every launch. The interpreter's loop is compiled for them here.

use std::sync::Arc;

use analyses::{BlockAnalyses, LaunchAnalyses};
use jit::Jit;
use machine::block::Block;
use machine::runner::Context;
use machine::turns::{BlockEnd, Debugging};
use machine::{Observer, Plugins};

use crate::kernel::Kernel;

pub struct AnalysesAndJit {
    pub kernel: Arc<Kernel>,
    /// `None` if the launch has nothing to look for.
    pub analyses: Option<Arc<LaunchAnalyses>>,
}

impl Plugins for AnalysesAndJit {
    fn observer(&self) -> Option<Box<dyn Observer>> {
        Some(Box::new(BlockAnalyses::new(self.analyses.as_ref().filter(|it| !it.is_needless())?)))
    }

    fn run(&self, block: &mut Block, cx: &mut Context, debugging: Option<&mut Debugging>) -> BlockEnd {
        let jit = match &self.analyses {
            Some(it) if it.is_needless() => {
                self.kernel.unwatched_jit.get_or_init(|| Jit::unwatched(self.kernel.ir()))
            }
            _ => &self.kernel.jit,
        };
        let end = block.run_with::<BlockAnalyses>(cx, jit, debugging);
        // Otherwise the worker uses the observer again for its next block.
        if !matches!(end, BlockEnd::Finished) {
            block.data.observer.get().into_iter().for_each(BlockAnalyses::leave_worker);
        }
        end
    }
}
