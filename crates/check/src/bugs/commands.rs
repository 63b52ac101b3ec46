//! Races between commands, whose rule is in `streams`, and a copy's race with itself.

use protocol::Order;

use super::races::Conflict;
use super::target::Target;
use super::{Bug, Evidence};
use crate::vocabulary::Ordering;
use crate::{Kind, Vocabulary, abbreviate};

pub struct CommandRace {
    pub conflict: Conflict,
    pub own: Command,
    pub other: Command,
    /// That of the other command, if the two are on different devices.
    pub other_device: Option<u8>,
    pub reason: Option<Reason>,
}

pub struct Command {
    pub action: Action,
    /// The kernel's, or the API function's.
    pub name: String,
    /// How its queue is ordered with others.
    pub order: Order,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Launch,
    Transfer,
    /// From pageable memory. Its call blocks, but may return before the bytes land.
    StagedCopy,
    Allocation,
    Free,
    /// Of a pool's memory, by a call that takes no stream.
    FreeAtOnce,
}

impl Action {
    pub fn is_about_whole_object(self) -> bool {
        matches!(self, Action::Allocation | Action::Free | Action::FreeAtOnce)
    }
}

/// Why the usual remedy is not the one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    BlockScope,
    DeviceScope,
    /// The access is a dependent launch's.
    BeforeWait,
    /// One command waits for the other's flag, but that doesn't cover these accesses.
    Unsignalled,
    /// The other access is to a freed tensor, whose memory may have been reused.
    Recycled,
}

fn place(target: &Target, words: &Vocabulary) -> String {
    target.object.as_ref().map_or("memory".to_owned(), |object| words.object(object))
}

impl CommandRace {
    fn special_help(&self, words: &Vocabulary) -> Option<String> {
        let help = match (self.reason, self.own.action, self.other.action) {
            (Some(Reason::BlockScope), ..) => "give both atomics a scope that covers the device",
            (Some(Reason::DeviceScope), ..) => {
                "an atomic of device scope is not atomic for another device: give both system scope, as \
                 atomicAdd_system has"
            }
            (Some(Reason::BeforeWait), ..) => {
                "a programmatic dependent launch may start early: call cudaGridDependencySynchronize \
                 (griddepcontrol.wait) before this access"
            }
            (Some(Reason::Unsignalled), ..) => {
                "a flag orders only what comes before its store with what comes after the wait for it: move \
                 the access, or add the barrier or the wait for a copy that puts it there"
            }
            (Some(Reason::Recycled), ..) => {
                "PyTorch reuses a freed tensor's memory in the stream that allocated it: call \
                 `record_stream` with the other stream, or wait for that stream before dropping the tensor"
            }
            (_, Action::FreeAtOnce, _) => {
                let (why, function) =
                    ("freeing stream-ordered memory waits for nothing", words.calls.free_in_stream);
                return Some(format!("{why}: synchronise first, or free it in the stream with {function}"));
            }
            (_, _, Action::StagedCopy) => {
                "a copy from pageable memory may return before its bytes arrive: synchronise its stream \
                 afterwards, or copy in the stream that uses them"
            }
            _ => return None,
        };
        Some(help.to_owned())
    }
}

impl Bug for CommandRace {
    fn kind(&self) -> Kind {
        Kind::Race
    }

    fn message(&self, words: &Vocabulary) -> String {
        let CommandRace { conflict, own, other, reason, .. } = self;
        let mut place = place(&conflict.target, words);
        if *reason == Some(Reason::Recycled) {
            place = format!("a tensor that may reuse {place}");
        }
        let this = match own.action {
            Action::Launch => format!("{} in {place}", conflict.access.kind.noun()),
            action if action.is_about_whole_object() => format!("{} of {place}", own.name),
            _ => format!("{}: {} in {place}", own.name, conflict.access.kind.noun()),
        };
        let access = conflict.other_access.with_article();
        let that = match other.action {
            Action::Launch => format!("{access} by the {} `{}`", words.kernel, abbreviate(&other.name)),
            Action::Allocation => format!("its allocation by {}", other.name),
            _ => format!("{access} by {}", other.name),
        };
        let elsewhere = match (&words.ordering, other.order, self.other_device) {
            _ if own.action == Action::FreeAtOnce => "that the host has not waited for".to_owned(),
            _ if *reason == Some(Reason::BeforeWait) => "that this launch has yet to wait for".to_owned(),
            (Ordering::WaitLists, ..) => "that no queue or event orders with it".to_owned(),
            (_, Order::Activity, _) => "in an asynchronous queue that nothing has waited for".to_owned(),
            (_, Order::Graph, _) => "in a graph node that nothing orders with it".to_owned(),
            (.., Some(device)) => format!("on device {device}"),
            _ => "in another stream".to_owned(),
        };
        format!("{this} races with {that} {elsewhere}")
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        if let Some(help) = self.special_help(words) {
            return Some(help);
        }
        let Ordering::Streams { record_event, wait_event, add_dependencies } = words.ordering else {
            let help = "put the event of one command in the wait list of the other, or put both in one \
                        in-order queue";
            return Some(help.to_owned());
        };
        Some(match (self.own.order, self.other.order) {
            (_, Order::Activity) => {
                "add a `wait` directive or clause for that queue, or give both one `async` value".into()
            }
            (Order::Graph, Order::Graph) => format!(
                "make one node depend on the other ({add_dependencies}, or an event during the capture); \
                 launch separate graphs in one stream"
            ),
            (Order::Exclusive, Order::Independent) | (Order::Independent, Order::Exclusive) => format!(
                "the default stream and a non-blocking one don't wait for each other: put both commands in \
                 one stream, or order them with {record_event} and {wait_event}"
            ),
            _ => format!(
                "put both commands in one stream, or record an event after one ({record_event}) and make \
                 the other's stream wait for it ({wait_event})"
            ),
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        self.conflict.evidence(&[])
    }
}

/// A copy that writes bytes which it also reads (CUDA runtime API, `cudaMemcpy`).
pub struct OverlappingCopy<'a> {
    pub function: &'a str,
    pub conflict: Conflict,
}

impl Bug for OverlappingCopy<'_> {
    fn kind(&self) -> Kind {
        Kind::Race
    }

    fn message(&self, words: &Vocabulary) -> String {
        let place = place(&self.conflict.target, words);
        format!("{}: the source and the destination overlap in {place}", self.function)
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        Some("a copy moves its bytes in any order: go through a second buffer".to_owned())
    }

    fn evidence(&self) -> Evidence<'_> {
        self.conflict.evidence(&[])
    }
}
