//! User objects: counted references to something of the program's, which graphs can hold.

use protocol::{EventId, Order, Queue, QueueId, Request};

use crate::api::callback_thread::add_callback;
use crate::call::api;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::records::graphs::{Graphs, References, UserObject};
use crate::records::streams::HostFunction;
use crate::state::{PRIMARY, State};

fn checked(count: u32) -> Result<u64> {
    require((1..=i32::MAX as u32).contains(&count)).map(|()| count.into())
}

impl Graphs {
    fn object(&mut self, object: Handle) -> Result<&mut UserObject> {
        self.objects.get_mut(&object).ok_or(Error::InvalidValue)
    }

    pub(super) fn retain(&mut self, references: &References) {
        for (object, count) in references {
            self.objects.entry(*object).and_modify(|object| object.held += count);
        }
    }
}

/// An object's destructor waits in a queue of its own, in no context, for the launches that used it.
pub(super) fn release_references(state: &mut State, references: &References, last_launch: Option<EventId>) {
    for (&handle, count) in references {
        let queue = Queue { id: QueueId(handle.0), order: Order::Graph };
        last_launch.into_iter().for_each(|event| state.post(handle, Request::AwaitEvent { queue, event }));
        let Ok(object) = state.graphs.object(handle) else { continue };
        object.held -= count;
        if let UserObject { destroy, data, own: 0, held: 0 } = *object {
            state.graphs.objects.remove(&handle);
            if add_callback(state, handle, queue, Box::new(move |_| destroy(data))).is_err() {
                let _ = state.request(
                    PRIMARY,
                    Request::Note("no thread could be started to destroy a user object".into()),
                );
            }
        }
    }
}

api! {
    /// The one flag, which is required, says that nothing waits for the destructor.
    fn cudaUserObjectCreate | cuUserObjectCreate(
        call, object: Out<Handle>, data: Pointer, destroy: HostFunction, count: u32, flags: u32,
    ) {
        let (mut state, destroy) = (call.state()?, destroy.filter(|_| flags == 1).ok_or(Error::InvalidValue)?);
        let (own, handle) = (checked(count)?, state.new_handle());
        object.set(handle)?;
        state.graphs.objects.insert(handle, UserObject { destroy, data, own, held: 0 });
        Ok(())
    }

    fn cudaUserObjectRetain | cuUserObjectRetain(call, object: Handle, count: u32) {
        call.state()?.graphs.object(object)?.own += checked(count)?;
        Ok(())
    }

    fn cudaUserObjectRelease | cuUserObjectRelease(call, object: Handle, count: u32) {
        let mut state = call.state()?;
        let own = &mut state.graphs.object(object)?.own;
        *own = own.checked_sub(checked(count)?).ok_or(Error::InvalidValue)?;
        release_references(&mut state, &[(object, 0)].into(), None);
        Ok(())
    }

    /// With flag 1 the references are the caller's own, which it gives away.
    fn cudaGraphRetainUserObject | cuGraphRetainUserObject(call, graph: Handle, object: Handle, count: u32, flags: u32) {
        let (graphs, count) = (&mut call.state()?.graphs, checked(count)?);
        graphs.graph(graph).and(require(flags <= 1))?;
        let UserObject { own, held, .. } = graphs.object(object)?;
        *own = own.checked_sub(if flags == 1 { count } else { 0 }).ok_or(Error::InvalidValue)?;
        *held += count;
        *graphs.graph(graph)?.references.entry(object).or_default() += count;
        Ok(())
    }

    fn cudaGraphReleaseUserObject | cuGraphReleaseUserObject(call, graph: Handle, object: Handle, count: u32) {
        let (mut state, count) = (call.state()?, checked(count)?);
        let references = &mut state.graphs.graph(graph)?.references;
        match references.get(&object).and_then(|held| held.checked_sub(count)).ok_or(Error::InvalidValue)? {
            0 => references.remove(&object),
            rest => references.insert(object, rest),
        };
        release_references(&mut state, &[(object, count)].into(), None);
        Ok(())
    }
}
