//! `warpstep record`, and `check --record`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use engine::{Checks, Mode};

use super::recorded::cannot_write;
use super::{RunArgs, supervise};
use crate::output_file::OutputFile;
use crate::report::{Plan, Report, Style, expand_name};

#[derive(clap::Args)]
pub struct RecordArgs {
    /// The recording to write; %p in the name is warpstep's process id, %q{NAME} a variable
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Have OpenCL, NVRTC and Numba compile kernels with their variables, as `warpstep debug` does
    #[arg(long)]
    debug_info: bool,
    #[command(flatten)]
    run: RunArgs,
}

/// The program gets what it would under `check`, where a bad access is skipped. So it makes the same calls.
pub fn record(RecordArgs { output, debug_info, mut run }: RecordArgs) -> Result<u8> {
    run.refuse_recording(run.subject()?.as_ref())?;
    (run.output, run.debug_info) = (Some(Arc::new(claim(&output, &run)?)), debug_info);
    let report =
        Arc::new(Report::new(Style::OneLine, Plan::default().with_sources(run.source_map.sources())));
    supervise(&run, Mode::Check, Checks { seed: run.seed, ..Checks::NONE }, &report)
}

pub fn claim(pattern: &Path, args: &RunArgs) -> Result<OutputFile> {
    let path = expand_name(pattern)?;
    let identity =
        |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    ensure!(
        identity(&path)
            .is_none_or(|own| args.command.iter().all(|word| identity(word.as_ref()) != Some(own))),
        "{}: the program's command names that file; give the recording one of its own",
        cannot_write(&path)
    );
    OutputFile::claim(&path).with_context(|| cannot_write(&path))
}

impl RunArgs {
    pub(super) fn refuse_recording(&self, recording: Option<&File>) -> Result<()> {
        let path = Path::new(&self.command[0]);
        ensure!(
            recording.is_none(),
            "`{}` is a recording, and this needs a program; `warpstep check FILE` replays one",
            path.display()
        );
        Ok(())
    }
}
