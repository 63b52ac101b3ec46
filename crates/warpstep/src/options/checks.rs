//! The options that change what the engine looks for, which `check` and `debug` share.

use std::ffi::OsString;

use engine::Checks;

#[derive(clap::Args, Default, Clone, Copy)]
pub struct CheckOptions {
    /// Also report two unordered stores of one value, and any read of unset global or shared memory
    #[arg(long)]
    pub strict: bool,
    /// Report the first instruction in each launch that makes a NaN or an infinity from finite operands
    #[arg(long)]
    pub check_nan: bool,
    /// From `--seed`, which `run` has too.
    #[arg(skip)]
    pub seed: Option<u64>,
}

impl CheckOptions {
    pub fn checks(self) -> Checks {
        Checks { strict: self.strict, nan: self.check_nan, seed: self.seed, ..Checks::USUAL }
    }

    /// The words that make another command find the same.
    pub fn words(self) -> Vec<OsString> {
        let flags = [(self.strict, "--strict"), (self.check_nan, "--check-nan")];
        let flags = flags.into_iter().filter(|(given, _)| *given).map(|(_, flag)| flag.into());
        flags.chain(self.seed.map(|seed| format!("--seed={seed}").into())).collect()
    }
}
