//! The data of a finding. Its serialised form is the JSON report, so names here are a promise.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{AccessKind, Kind, Location, MemoryAccess, MemoryObject, Thread, Vocabulary};

/// One bug. Where it happened many times, the details are those of the first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// One line that stands by itself, with no source position in it.
    pub message: String,
    /// How many times a thread or a host call did it.
    pub count: u64,
    /// Every place involved. The first is the one to show: the innermost in the user's own code.
    pub locations: Vec<Location>,
    /// Demangled. `None` for a host call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The mangled name of each launch's kernel. A race between two launches has two.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<String>,
    /// Demangled: the other kernels in which the same cause was seen, such as a template's instances.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_kernels: Vec<String>,
    #[serde(flatten)]
    pub thread: Option<Thread>,
    /// The API function, for a host call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// What that call failed with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The address that was accessed, freed or called.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "hexadecimal")]
    #[serde(default, deserialize_with = "from_hexadecimal")]
    pub address: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<MemoryAccess>,
    /// What the other side of a race does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_access: Option<AccessKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<MemoryObject>,
    /// The other threads involved. Their stacks follow each other in `locations`, with the role `other`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Thread>,
    /// What would mend it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

impl Finding {
    pub(crate) fn new(kind: Kind, message: String) -> Finding {
        Finding {
            kind,
            message,
            count: 1,
            locations: Vec::new(),
            kernel: None,
            symbols: Vec::new(),
            thread: None,
            call: None,
            error: None,
            address: None,
            access: None,
            other_access: None,
            other_kernels: Vec::new(),
            object: None,
            others: Vec::new(),
            help: None,
        }
    }

    /// That of its thread's API. It comes from what a report stores, so it is the same after a merge.
    pub fn vocabulary(&self) -> &'static Vocabulary {
        let model = self.thread.and_then(|thread| thread.in_team).map(|position| position.model);
        Vocabulary::of_launch(model, self.thread.is_some_and(|thread| thread.global_id.is_some()))
            .unless_hip(self.locations.iter().any(|place| place.is_machine_code))
    }
}

/// The whole finding on one line. It holds the user's text, so escape it for wherever it goes.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(location) = self.locations.first() {
            write!(f, "{location}: ")?;
        }
        write!(f, "{}: {}", self.kind, self.message)?;
        match (&self.thread, &self.kernel) {
            (Some(thread), Some(kernel)) => write!(f, ", in {thread} of {}", abbreviate(kernel)),
            _ => Ok(()),
        }
    }
}

/// A function's name for a message. One too long to read loses its template arguments and parameters.
pub fn abbreviate(function: &str) -> String {
    const READABLE: usize = 100;
    if function.len() <= READABLE {
        return function.to_owned();
    }
    let (mut short, mut depth) = (String::new(), 0_usize);
    for character in function.chars() {
        depth -= usize::from(depth > 0 && matches!(character, '>' | ')'));
        let opens = matches!(character, '<' | '(');
        if depth == 0 {
            short.push(character);
            short += if opens { "..." } else { "" };
        }
        depth += usize::from(opens);
    }
    short
}

/// JSON numbers lose precision above 2^53 in most readers.
fn hexadecimal<S: Serializer>(address: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    address.map(|address| format!("{address:#x}")).serialize(serializer)
}

fn from_hexadecimal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let address = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    address.map(Some).ok_or_else(|| Error::custom(format!("`{text}` is no address")))
}
