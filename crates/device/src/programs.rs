//! The programs that a client has loaded, and the kernels that it has readied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use engine::{Checks, Kernel, Program};
use protocol::{ContextId, KernelId, Pages, ProgramId, Refusal};

pub struct Loaded {
    pub context: ContextId,
    pub program: Arc<Program>,
    /// The pages of its managed variables.
    pub managed: Vec<Pages>,
}

#[derive(Default)]
pub struct Programs {
    loaded: BTreeMap<ProgramId, Loaded>,
    /// Each as it has been lowered for one or more sets of checks.
    kernels: HashMap<KernelId, Vec<Arc<Kernel>>>,
    /// The compute capability that chooses an image's PTX, if it is not the settings'.
    pub newest_ptx: Option<u32>,
}

impl Programs {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.loaded
            .values()
            .filter_map(|loaded| Some(loaded.program.all_debug_info().first()?.module().name()))
    }

    pub fn with_engine_id(&self, id: u64) -> Option<Arc<Program>> {
        self.loaded.values().map(|loaded| &loaded.program).find(|program| program.id() == id).cloned()
    }

    /// The owner of the program with this id of the engine's.
    pub fn context_of(&self, id: u64) -> Option<ContextId> {
        self.loaded.values().find(|loaded| loaded.program.id() == id).map(|loaded| loaded.context)
    }

    pub fn kernel(&self, id: KernelId) -> Option<Arc<Kernel>> {
        self.kernels.get(&id)?.first().cloned()
    }

    pub fn kernel_for(&self, id: KernelId, checks: Checks) -> Option<Arc<Kernel>> {
        self.kernels.get(&id)?.iter().find(|kernel| kernel.options.checks == checks).cloned()
    }

    pub fn add_variant(&mut self, id: KernelId, kernel: Arc<Kernel>) {
        self.kernels.entry(id).or_default().push(kernel);
    }

    pub fn is_managed(&self, variable: u64) -> bool {
        self.loaded.values().flat_map(|loaded| &loaded.managed).any(|pages| pages.address == variable)
    }

    /// Each of the context's programs, by the client's name for it and by the engine's.
    pub fn of_context(&self, context: ContextId) -> Vec<(ProgramId, u64)> {
        let owned = self.loaded.iter().filter(|(_, loaded)| loaded.context == context);
        owned.map(|(&id, loaded)| (id, loaded.program.id())).collect()
    }

    pub fn get(&self, id: ProgramId) -> Result<&Loaded, Refusal> {
        self.loaded.get(&id).ok_or(Refusal::NotFound)
    }

    pub fn add(&mut self, id: ProgramId, loaded: Loaded) {
        self.loaded.insert(id, loaded);
    }

    pub fn add_kernel(&mut self, id: KernelId, kernel: Arc<Kernel>) {
        self.kernels.insert(id, vec![kernel]);
    }

    /// Drops its kernels too. The result has only the managed variables that no other instance has.
    pub fn remove(&mut self, id: ProgramId) -> Option<Loaded> {
        let mut loaded = self.loaded.remove(&id)?;
        self.kernels.retain(|_, variants| variants[0].program().id() != loaded.program.id());
        loaded.managed.retain(|pages| !self.is_managed(pages.address));
        Some(loaded)
    }
}
