//! `warpstep record`, and `check --record`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use engine::{Checks, Mode};
use recording::{Archive, Start};

use super::{RunArgs, supervise};
use crate::launcher::Ending;
use crate::report::{Plan, Report, Style, create_output, expand_name, say};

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
    run.refuse_recording()?;
    (run.output, run.debug_info) = (Some(Output::create(&output, &run)?), debug_info);
    let report = Arc::new(Report::new(Style::OneLine, Plan::default()));
    supervise(&run, Mode::Check, Checks { seed: run.seed, ..Checks::NONE }, &report)
}

/// The file of a recording that is to be made.
pub struct Output {
    pub path: PathBuf,
    file: File,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the recording `{}`", path.display())
}

impl Output {
    pub fn create(pattern: &Path, args: &RunArgs) -> Result<Output> {
        let path = expand_name(pattern)?;
        let identity =
            |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
        ensure!(
            identity(&path)
                .is_none_or(|own| args.command.iter().all(|word| identity(word.as_ref()) != Some(own))),
            "{}: the program's command names that file; give the recording one of its own",
            cannot_write(&path)
        );
        Ok(Output { file: create_output(&path).with_context(|| cannot_write(&path))?, path })
    }

    pub fn begin(
        &self,
        args: &RunArgs,
        settings: &protocol::Settings,
        report: &Arc<Report>,
    ) -> Result<Archive> {
        let start = Start {
            warpstep: env!("CARGO_PKG_VERSION").to_owned(),
            program: Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy().into(),
            capability: settings.architecture.capability,
            devices: settings.devices,
            memory_bytes: settings.memory_bytes,
            ends_only: settings.ends_only,
            seed: args.seed,
            timeout_ms: args.timeout.map(|limit| limit.as_millis().max(1) as u64),
        };
        let (report, problem) = (report.clone(), cannot_write(&self.path));
        let fail = move |error| report.fail(&format!("{problem}: {error}; the program goes on unrecorded"));
        Ok(Archive::create(self.file.try_clone()?, start, fail))
    }

    /// `ending` is `None` if the program never ran.
    pub fn end(&self, archive: &Archive, ending: Option<Ending>) {
        let Some(ending) = ending else {
            // What has been written would pass for a run that was cut off.
            return drop(self.file.set_len(0));
        };
        archive.finish(match ending {
            Ending::Exited(status) => recording::Ending::Exited(status),
            Ending::Killed(signal) => recording::Ending::Killed(signal as u8),
        });
        if !archive.is_broken() {
            say(&format!(
                "wrote the recording `{}`, for `warpstep check` or `warpstep debug`",
                self.path.display()
            ));
        }
    }
}

impl RunArgs {
    pub(super) fn refuse_recording(&self) -> Result<()> {
        let path = Path::new(&self.command[0]);
        ensure!(
            !recording::is_recording(path),
            "`{}` is a recording, and this needs a program; `warpstep check FILE` replays one",
            path.display()
        );
        Ok(())
    }
}
