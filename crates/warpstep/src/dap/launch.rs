//! The `launch` request. The program starts once the editor has also set its breakpoints.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use debugger::LaunchStop;
use serde_json::{Value, json};

use super::Adapter;
use crate::options::{ArchOption, CountOption};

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
    commands: Vec<String>,
}

#[derive(Default)]
pub struct Start {
    is_loaded: bool,
    is_configured: bool,
}

impl Adapter {
    pub(super) fn launch(&mut self, configuration: Configuration) -> Result<Value> {
        ensure!(!self.start.is_loaded, "A session debugs one program, and it has been launched already.");
        if let Some(folder) = &configuration.cwd {
            std::env::set_current_dir(folder).with_context(|| format!("cwd {}", folder.display()))?;
        }
        for (name, value) in &configuration.env {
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
        for (from, to) in configuration.source_map.iter().rev() {
            let pair = crate::options::source_map::substitution(from, to);
            sources::add_substitution(pair.map_err(|why| anyhow!("sourceMap: {why}."))?);
        }
        if let Some(name) = &configuration.host_debugger {
            self.debugger().set_host_debugger(name.parse()?);
        }
        if let Some(count) = configuration.devices {
            let parsed = CountOption::parse(&count.to_string());
            self.prompt.set_device_count(parsed.map_err(|why| anyhow!("devices {count}: {why}."))?);
        }
        if let Some(name) = &configuration.arch {
            self.prompt.set_arch(ArchOption::parse(name).map_err(|why| anyhow!("arch {name:?}: {why}."))?);
        }
        self.prompt.load(&configuration.program, configuration.args.into_iter().map(Into::into).collect())?;
        if configuration.stop_on_entry {
            self.debugger().break_on_launch(LaunchStop::Next);
        }
        self.resolve_breakpoints();
        for command in &configuration.commands {
            let text = self.prompt.execute(command).with_context(|| format!("commands: {command:?}"))?;
            self.editor.say(&text);
        }
        self.start.is_loaded = true;
        self.start_if_ready()
    }

    pub(super) fn finish_configuring(&mut self) -> Result<Value> {
        ensure!(
            !std::mem::replace(&mut self.start.is_configured, true),
            "The session is configured already."
        );
        self.start_if_ready()
    }

    fn start_if_ready(&mut self) -> Result<Value> {
        if !self.start.is_loaded || !self.start.is_configured || self.debugger().is_running() {
            return Ok(json!({}));
        }
        self.press("run", None).inspect_err(|error| {
            // Editors don't show why `configurationDone` has failed, and would wait for ever.
            self.editor.say(&format!("{error:#}\n"));
            self.report_end();
        })
    }
}
