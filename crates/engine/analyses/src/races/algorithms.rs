//! Tells the kernels of CUB and Thrust apart by their symbols. `libraries` has the rules for them.

/// The kernels of CUB and Thrust that race by design.
#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    /// Lanes store each item that starts no run to a slot past the end of their warp's exchange, which is never read.
    RunLengths,
    /// Compaction, which may be in place. A block loads its tile before it posts its count, and a later block needs
    /// that count to know where to store.
    Selection,
}

impl Algorithm {
    pub(crate) fn of(symbol: &str) -> Option<Algorithm> {
        const NAMES: [(&str, &str, Algorithm); 6] = [
            ("3cub", "20DeviceRleSweepKernel", Algorithm::RunLengths),
            ("3cub", "23DeviceSelectSweepKernel", Algorithm::Selection),
            ("3cub", "28DeviceUniqueByKeySweepKernel", Algorithm::Selection),
            ("6thrust", "9__copy_if11CopyIfAgent", Algorithm::Selection),
            ("6thrust", "8__unique11UniqueAgent", Algorithm::Selection),
            ("6thrust", "15__unique_by_key16UniqueByKeyAgent", Algorithm::Selection),
        ];
        NAMES.into_iter().find_map(|(library, name, algorithm)| {
            symbol.split_once(name).filter(|(scopes, _)| scopes.contains(library)).map(|_| algorithm)
        })
    }
}
