//! What each API calls things. A bug takes from here every word that APIs disagree on.
//!
//! To add an API, write its table as a change to the nearest one, and choose it in the `of_` functions.

mod cuda;
mod hip;
mod offload;
mod opencl;

use engine::Model;

pub(crate) use self::cuda::CUDA;
use crate::{MemoryObject, ObjectClass};

/// The words of one API.
#[derive(Debug)]
pub struct Vocabulary {
    pub thread: &'static str,
    pub threads: &'static str,
    pub block: &'static str,
    pub blocks: &'static str,
    pub kernel: &'static str,
    /// What to build with, for source lines in device code.
    pub line_flags: &'static str,
    /// What a kernel stores for the host to read.
    pub(crate) result: &'static str,
    pub(crate) objects: Objects,
    pub(crate) calls: Calls,
    pub(crate) rivals: Rivals,
    pub(crate) ordering: Ordering,
    /// Only where directives put data on the device.
    pub(crate) clauses: Option<Clauses>,
    pub(crate) stack_advice: Option<&'static str>,
}

/// The nouns for the classes of object that APIs disagree on.
#[derive(Debug)]
pub(crate) struct Objects {
    pub allocation: &'static str,
    pub constant: &'static str,
    pub shared: &'static str,
    /// With a name, and without.
    pub dynamic_shared: [&'static str; 2],
    pub local: &'static str,
    /// What stands for a stack frame, where the user has no frames to think of.
    pub in_frame: Option<&'static str>,
}

/// The functions that advice names.
#[derive(Debug)]
pub(crate) struct Calls {
    pub free: &'static str,
    pub free_pinned: &'static str,
    pub free_in_stream: &'static str,
    pub map: &'static str,
    pub unmap: &'static str,
    pub grant_mapping: &'static str,
    pub grant_pool: &'static str,
    pub enable_peer_access: Option<&'static str>,
}

/// The other side of a race within a launch, by how near it is.
#[derive(Debug)]
pub(crate) struct Rivals {
    pub in_warp: Rival,
    pub in_block: Rival,
    pub in_grid: Rival,
}

#[derive(Debug)]
pub(crate) struct Rival {
    pub who: &'static str,
    pub remedy: &'static str,
}

/// How a program orders commands that are in different queues.
#[derive(Debug)]
pub(crate) enum Ordering {
    /// With these functions.
    Streams {
        record_event: &'static str,
        wait_event: &'static str,
        add_dependencies: &'static str,
    },
    WaitLists,
}

/// Advice on the clauses that map data.
#[derive(Debug)]
pub(crate) struct Clauses {
    /// One that maps `p[0:n]`.
    pub example: &'static str,
    /// For a section that nothing was copied to.
    pub unset_advice: &'static str,
}

impl Vocabulary {
    pub(crate) fn of_launch(model: Option<Model>, is_opencl: bool) -> &'static Vocabulary {
        match model {
            Some(Model::OpenMp) => &offload::OPENMP,
            Some(Model::OpenAcc) => &offload::OPENACC,
            None => Vocabulary::of_context(is_opencl),
        }
    }

    pub(crate) fn of_context(is_opencl: bool) -> &'static Vocabulary {
        if is_opencl { &opencl::OPENCL } else { &CUDA }
    }

    /// `clCreateBuffer` is OpenCL's, and an operator called `clone` is not.
    pub(crate) fn of_call(function: &str) -> &'static Vocabulary {
        let has = |prefix| function.strip_prefix(prefix).is_some_and(|it| it.starts_with(char::is_uppercase));
        Vocabulary::of_context(has("cl")).unless_hip(has("hip"))
    }

    pub(crate) fn unless_hip(&'static self, is_hip: bool) -> &'static Vocabulary {
        if is_hip { &hip::HIP } else { self }
    }

    /// Such as "the 64-byte shared variable `tile`".
    pub(crate) fn object(&self, object: &MemoryObject) -> String {
        let (size, nouns) = (object.size, &self.objects);
        let [named, unnamed] = match object.kind {
            ObjectClass::MappedSection => {
                return match object.name.as_deref().filter(|clause| !clause.is_empty()) {
                    Some(clause) => format!("the {size}-byte section mapped by `{clause}`"),
                    None => format!("the {size}-byte mapped section"),
                };
            }
            ObjectClass::Frame if let Some(phrase) = nouns.in_frame => return phrase.to_owned(),
            ObjectClass::Frame => ["stack frame"; 2],
            ObjectClass::Device => [nouns.allocation; 2],
            ObjectClass::Managed => ["managed variable", "managed allocation"],
            ObjectClass::Pinned => ["pinned variable", "pinned allocation"],
            ObjectClass::Pool => ["pool"; 2],
            ObjectClass::Suballocation => ["suballocation"; 2],
            ObjectClass::Member => ["member"; 2],
            ObjectClass::Mapping => ["mapping"; 2],
            ObjectClass::Reservation => ["reserved range"; 2],
            ObjectClass::Heap => ["heap variable", "device heap allocation"],
            ObjectClass::Global => ["global variable"; 2],
            ObjectClass::Constant => [nouns.constant; 2],
            ObjectClass::Shared => [nouns.shared; 2],
            ObjectClass::DynamicShared => nouns.dynamic_shared,
            ObjectClass::Local => [nouns.local; 2],
            ObjectClass::Parameters => ["parameter", "parameter block"],
        };
        match &object.name {
            Some(name) => format!("the {size}-byte {named} `{name}`"),
            None => format!("the {size}-byte {unnamed}"),
        }
    }
}
