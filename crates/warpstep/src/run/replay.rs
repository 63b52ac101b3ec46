//! `warpstep check FILE`, whole or in shards.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use recording::Recording;
use session::Ending;
use session::batch::{Session, Shard};

use super::RunArgs;
use super::reporter::Reporter;
use crate::{recordings, report};

/// `I/N`, counted from 1.
pub fn parse_shard(text: &str) -> Result<Shard, String> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .map(|(index, count)| Shard { index, count })
        .ok_or_else(|| "give I/N with I from 1 to N, such as 1/4".to_owned())
}

/// A recording that is to be checked.
pub struct Input {
    pub recording: Recording,
    shard: Option<Shard>,
}

impl Input {
    /// Without a file the command is a program's, and the result is `None`.
    pub fn open(
        args: &RunArgs,
        sources: &sources::Sources,
        file: Option<File>,
        shard: Option<Shard>,
    ) -> Result<Option<Input>> {
        let path = Path::new(&args.command[0]);
        let Some(file) = file else {
            ensure!(
                shard.is_none(),
                "--shard splits a recording, and `{}` is none; `warpstep record -o FILE -- PROGRAM` makes one",
                path.display()
            );
            return Ok(None);
        };
        ensure!(args.command.len() == 1, "a recording takes no arguments");
        ensure!(args.log.is_none(), "a recording has no API calls for --log; give that to `warpstep record`");
        ensure!(
            !args.quick,
            "--quick would change what the recorded kernels do; give it to `warpstep record`"
        );
        let recording =
            session::recordings::prepare(recordings::open(path, file)?, &args.device.choice(), sources)?;
        Ok(Some(Input { recording, shard }))
    }

    /// The result is `None` if the recording is cut off.
    pub fn check(&self, path: &Path, session: &Session, reporter: &Reporter) -> Result<Option<Ending>> {
        let (recording, report) = (&self.recording, &reporter.report);
        if let Some(Shard { index, count }) = self.shard {
            report.set_shard(report::Shard { index, count, recording: format!("{:08x}", recording.digest) });
        }
        recordings::cut(path, recording).inspect(|cut| report.fail(cut));
        Ok(session.replay(recording, self.shard.unwrap_or(Shard::WHOLE), reporter)?)
    }
}
