//! The device's compute capability. With no `--arch` it is the default, or the lowest that runs the process's PTX.
//!
//! It is chosen before the program can ask, from the code that its binaries have registered. Code that
//! comes later can still raise it.

use std::ops::Bound;
use std::path::Path;

use protocol::{Architecture, Request};
use ptx::Capability;

use crate::images;
use crate::loader::objects;
use crate::records::code::Code;
use crate::state::{PRIMARY, State};

/// Such a library has code for GPUs of every kind, and picks by the device that it finds.
fn is_from_package(path: &Path) -> bool {
    path.components().any(|part| part.as_os_str().as_encoded_bytes().ends_with(b"-packages"))
}

impl State {
    /// What the device presents itself as, for the program to learn.
    pub fn architecture(&mut self) -> Architecture {
        self.survey_libraries();
        self.choice.is_told = true;
        self.settings().architecture
    }

    /// For an image that is about to be loaded.
    pub fn suit_image(&mut self, name: &str, bytes: &[u8]) {
        self.survey_libraries();
        if self.settings().chooses_architecture
            && let Some(Capability(needed)) = ptx::needs(bytes, self.newest_ptx()).into_iter().max()
        {
            self.raise(name, needed);
        }
    }

    fn newest_ptx(&mut self) -> Capability {
        Capability(self.choice.raised.unwrap_or_else(|| self.settings().architecture.capability))
    }

    fn survey_libraries(&mut self) {
        if !self.settings().chooses_architecture {
            return;
        }
        let device = self.newest_ptx();
        let new = self.registry.libraries.range((Bound::Excluded(self.choice.surveyed), Bound::Unbounded));
        let mut needs = Vec::new();
        for (&handle, library) in new {
            self.choice.surveyed = handle;
            if let Code::Registered(wrapper) = &library.code
                && let Some(path) =
                    objects::path_of(wrapper.bytes().address()).filter(|path| !is_from_package(path))
            {
                let fatbins = images::at(wrapper.bytes()).unwrap_or_default();
                needs.extend(fatbins.iter().flat_map(|it| ptx::needs(it, device)).max().map(|it| (it, path)));
            }
        }
        if let Some((Capability(needed), path)) = needs.into_iter().max() {
            // PTX that is newer than any device may never be used.
            self.raise(&path.display().to_string(), Architecture::at_least(needed).capability);
        }
    }

    fn raise(&mut self, name: &str, needed: u32) {
        let (old, new) = (self.settings().architecture, Architecture::at_least(needed));
        let newest = needed.max(new.capability);
        if newest <= self.newest_ptx().0 {
            return;
        }
        self.choice.raised = Some(newest);
        self.settings.iter_mut().for_each(|settings| settings.architecture = new);
        self.post(PRIMARY, Request::TakePtxUpTo(newest));
        let [needed, before, now] = [needed, old.capability, new.capability].map(Capability);
        if needed > now {
            self.note_once(format!(
                "{name} has PTX only for compute capability {needed}, and the newest device has {now}; \
                 it runs there, unless it reaches a newer instruction"
            ));
        } else if self.choice.is_told {
            self.note_once(format!(
                "the device's compute capability goes from {before} to {now}, for the PTX of {name}; \
                 with `--arch sm_{}` the program sees that from the start",
                now.0
            ));
        }
    }
}
