//! The observer and the executor of every launch. The interpreter's loop is compiled for them here.

use std::sync::Arc;

use analyses::{BlockAnalyses, LaunchAnalyses};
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
        Some(Box::new(BlockAnalyses::new(self.analyses.as_ref()?)))
    }

    fn run(&self, block: &mut Block, cx: &mut Context, debugging: Option<&mut Debugging>) -> BlockEnd {
        let is_debugged = debugging.is_some();
        let end = block.run_with::<BlockAnalyses>(cx, &self.kernel.jit, debugging);
        // Otherwise the worker uses the observer again for its next block.
        if is_debugged || !matches!(end, BlockEnd::Finished) {
            block.data.observer.get().into_iter().for_each(BlockAnalyses::leave_worker);
        }
        end
    }
}
