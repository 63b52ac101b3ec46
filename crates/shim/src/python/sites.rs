//! Call sites which the device is told once and then knows by number.
//!
//! PyTorch makes several requests for each operator, and a test's stack is some fifty frames deep.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use protocol::{CallSite, Message, ScriptFrame};

use super::frames;

#[derive(Default)]
pub struct Sites(HashSet<u64>);

impl Sites {
    /// A site of Python frames alone. The message must be the next that is sent.
    pub fn add_to(&mut self, message: &mut Message, function: &str) {
        let site = |script| CallSite { function: function.to_owned(), script, ..CallSite::default() };
        self.add_stack(message, (function, &[]), site)
    }

    /// The same, with return addresses. `site` makes it from the Python frames, if it is new.
    pub fn add_stack(
        &mut self,
        message: &mut Message,
        call: (&str, &[u64]),
        site: impl FnOnce(Vec<ScriptFrame>) -> CallSite,
    ) {
        let mut hasher = DefaultHasher::new();
        call.hash(&mut hasher);
        frames::identify(&mut hasher);
        let number = hasher.finish();
        message.site_number = Some(number);
        if self.0.insert(number) {
            message.site = Some(site(frames::capture()));
        }
    }
}
