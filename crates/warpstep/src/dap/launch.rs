//! The arguments of the `launch` request.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use debugger::LaunchStop;
use session::debug::{Arguments, Session, find_program};

use crate::options::{parse_architecture, parse_count};
use crate::recordings;

/// An editor adds fields of its own.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Configuration {
    program: PathBuf,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<PathBuf>,
    /// `null` removes a variable.
    #[serde(default)]
    env: BTreeMap<String, Option<String>>,
    #[serde(default)]
    stop_on_entry: bool,
    host_debugger: Option<String>,
    arch: Option<String>,
    devices: Option<i64>,
    /// From the folders that the build saw to those of today.
    #[serde(default)]
    source_map: BTreeMap<String, String>,
    /// For the prompt, before the program starts.
    #[serde(default)]
    pub commands: Vec<String>,
}

impl Configuration {
    /// Loads the program.
    pub fn apply(&self, session: &mut Session) -> Result<()> {
        if let Some(folder) = &self.cwd {
            std::env::set_current_dir(folder).with_context(|| format!("cwd {}", folder.display()))?;
        }
        for (name, value) in &self.env {
            if name.is_empty()
                || name.contains(['=', '\0'])
                || value.as_ref().is_some_and(|it| it.contains('\0'))
            {
                bail!("env: {name:?} can't be set to {:?}.", value.as_deref().unwrap_or_default());
            }
            // SAFETY: no program has started, so the only other threads are those of `wire`, which just
            // read and write pipes.
            unsafe {
                match value {
                    Some(value) => std::env::set_var(name, value),
                    None => std::env::remove_var(name),
                }
            }
        }
        // In reverse, a folder comes before those that it is in.
        for (from, to) in self.source_map.iter().rev() {
            let pair = crate::options::source_map::substitution(from, to);
            session.debugger.sources().add_substitution(pair.map_err(|why| anyhow!("sourceMap: {why}."))?);
        }
        if let Some(name) = &self.host_debugger {
            session.debugger.set_host_debugger(name.parse()?);
        }
        if let Some(count) = self.devices {
            let parsed = parse_count(&count.to_string());
            session.device.count = Some(parsed.map_err(|why| anyhow!("devices {count}: {why}."))?);
        }
        if let Some(name) = &self.arch {
            let parsed = parse_architecture(name);
            parsed.map_err(|why| anyhow!("arch {name:?}: {why}."))?.choose(&mut session.device);
        }
        session.arguments = Arguments::Words(self.args.iter().map(Into::into).collect());
        recordings::load(session, &self.program, find_program(&self.program)?)?;
        if self.stop_on_entry {
            session.debugger.break_on_launch(LaunchStop::Next);
        }
        Ok(())
    }
}
