//! Source files as the editor is told of them.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sources::Sources;

use crate::prompt::DebugConsole;

pub struct SourceFiles {
    /// Those of a recording that the editor has been told of. References count from 1.
    referred: Vec<String>,
    sources: Sources,
}

impl SourceFiles {
    pub fn new(sources: Sources) -> SourceFiles {
        SourceFiles { referred: Vec::new(), sources }
    }

    /// Editors open the first frame whose source is not played down.
    pub fn describe(&mut self, path: &str, console: &DebugConsole) -> Value {
        let hint = if sources::is_users_file(path) { "normal" } else { "deemphasize" };
        let mut source = json!({"name": path.rsplit('/').next(), "path": path, "presentationHint": hint});
        if let Some(change) = console.warn_if_changed(path) {
            source["origin"] = format!("this source {change}").into();
        }
        if self.sources.has_disk() {
            let whole = std::path::absolute(self.sources.locate(path)).unwrap_or_else(|_| path.into());
            source["path"] = whole.to_string_lossy().into();
        } else {
            // With a reference the editor asks us for the text, and opens no file that a recording names.
            let known = self.referred.iter().position(|known| known == path);
            self.referred.extend(known.is_none().then(|| path.to_owned()));
            source["sourceReference"] = known.map_or(self.referred.len(), |index| index + 1).into();
        }
        source
    }

    /// The `source` request.
    pub fn text(&self, reference: usize) -> Result<Value> {
        let path =
            self.referred.get(reference.wrapping_sub(1)).context("There is no such source reference.")?;
        Ok(json!({"content": self.sources.read(path).with_context(|| path.clone())?}))
    }
}
