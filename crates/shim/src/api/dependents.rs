//! Programmatic dependent launch: a kernel that may start before the one that it depends on has ended.
//!
//! It still runs after that one here. The device is told only so that it can find the races (CUDA programming
//! guide, "Programmatic Dependent Launch and Synchronization").

use protocol::{EventId, Queue, Request};

use super::events::{DISABLE_TIMING, INTERPROCESS, note_recorded};
use super::graphs::append_launch;
use crate::call::Call;
use crate::errors::{Error, Result, require};
use crate::ffi::Handle;
use crate::records::operations::{KernelNode, Operation, Task, Trigger};
use crate::state::State;

// `cudaLaunchAttributeID`
const STREAM_SERIALIZATION: u32 = 6;
const PROGRAMMATIC_EVENT: u32 = 7;
const COMPLETION_EVENT: u32 = 12;

/// What a launch's attributes allow.
#[derive(Clone, Copy, Default)]
pub struct Overlap {
    with_previous: bool,
    /// Its programmatic event, and its launch completion event.
    events: [Option<(Handle, Trigger)>; 2],
}

impl Overlap {
    pub const ATTRIBUTES: [u32; 3] = [STREAM_SERIALIZATION, PROGRAMMATIC_EVENT, COMPLETION_EVENT];

    /// An event's value is its handle, its flags, and for a programmatic one `triggerAtBlockStart`.
    pub fn set(&mut self, id: u32, [low, high, flags, at_start, ..]: [u32; 16]) -> Result {
        let event = Handle(u64::from(high) << 32 | u64::from(low));
        let (index, trigger) = match id {
            PROGRAMMATIC_EVENT if at_start != 0 => (0, Trigger::PROGRAMMATIC_AT_START),
            PROGRAMMATIC_EVENT => (0, Trigger::PROGRAMMATIC),
            COMPLETION_EVENT => (1, Trigger::LAUNCH_COMPLETION),
            _ => {
                self.with_previous = low != 0;
                return Ok(());
            }
        };
        self.events[index] = Some((event, trigger));
        require(flags == 0)
    }

    /// As the device will have it. One before `sm_90` starts no kernel early that could wait.
    pub fn checked(mut self, state: &mut State, context: Handle) -> Result<Overlap> {
        for (event, trigger) in self.events.iter_mut().flatten() {
            let event =
                state.events.get(event).filter(|it| it.context == context).ok_or(Error::InvalidHandle)?;
            require(event.flags & (DISABLE_TIMING | INTERPROCESS) == DISABLE_TIMING)?;
            *trigger = trigger.on(state.architecture());
        }
        self.with_previous = self.with_previous && Trigger::PROGRAMMATIC.on(state.architecture()).is_early();
        Ok(self)
    }

    /// `launch` queues the kernel.
    pub fn queue(self, state: &mut State, context: Handle, queue: Queue, launch: impl FnOnce(&mut State)) {
        if self.with_previous {
            state.post(context, Request::OverlapLaunches(queue.id));
        }
        launch(state);
        for (event, trigger) in self.events.into_iter().flatten() {
            note_recorded(state, event);
            state.events.entry(event).and_modify(|event| event.trigger = trigger);
            let (event, is_at_start) = (EventId(event.0), trigger.is_at_start());
            state.post(context, Request::Record { queue, event });
            if trigger.is_early() {
                state.post(context, Request::FiresEarly { event, is_at_start });
            }
        }
    }

    pub fn capture(
        self,
        call: Call,
        state: &mut State,
        (context, queue): (Handle, Queue),
        node: KernelNode,
    ) -> Result {
        let task = Task::new(call, Operation::Kernel(node), Some(context));
        let trigger = if self.with_previous { Trigger::PROGRAMMATIC } else { Trigger::default() };
        append_launch(state, queue, task, trigger, self.events.into_iter().flatten())
    }
}
