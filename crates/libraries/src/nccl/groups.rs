//! Groups. A call outside one is a group by itself.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::communicators::{Communicator, Forming, Splitting};
use super::operations::Operation;
use super::{INVALID_ARGUMENT, INVALID_USAGE, NCCL, misuse};
use crate::call::api;
use crate::errors::{Error, Result};
use crate::ffi::Stream;
use crate::handles::locked;
use crate::runtime::{self, Event};

pub enum Pending {
    Forming(Forming),
    Splitting(Splitting),
    Operation(Operation),
}

struct Group {
    depth: u32,
    pending: Vec<Pending>,
    /// The status of a call in it that has failed, so that none of them starts.
    failure: Option<u32>,
}

thread_local! {
    /// It has no destructor, so that calls from other destructors still work.
    static GROUP: ManuallyDrop<RefCell<Group>> = const {
        ManuallyDrop::new(RefCell::new(Group { depth: 0, pending: Vec::new(), failure: None }))
    };
}

fn with_group<R>(change: impl FnOnce(&mut Group) -> R) -> R {
    GROUP.with(|group| change(&mut group.borrow_mut()))
}

pub fn add(pending: Pending) -> Result {
    with_group(|group| group.pending.push(pending));
    Ok(())
}

/// Makes a call that may [`add`] to the group.
pub fn member(call: impl FnOnce() -> Result) -> Result {
    with_group(|group| group.depth += 1);
    let result = call();
    let status = |error: &Error| match error {
        Error::BadHandle | Error::Invalid(_) => INVALID_ARGUMENT.0,
        Error::Other((code, _), _) | Error::Answer(code) => *code,
        _ => INVALID_USAGE.0,
    };
    with_group(|group| group.failure = group.failure.or(result.as_ref().err().map(status)));
    result.and(end())
}

fn end() -> Result {
    let ended = with_group(|group| {
        group.depth = group.depth.checked_sub(1).ok_or_else(|| misuse("no group is open".to_owned()))?;
        Ok((group.depth == 0).then(|| (std::mem::take(&mut group.pending), group.failure.take())))
    });
    match ended? {
        None => Ok(()),
        Some((_, Some(status))) => Err(Error::Answer(status)),
        Some((pending, None)) => start(pending),
    }
}

/// One rank's operations. NCCL makes them one kernel, which comes after all their streams and before them
/// all.
struct Batch {
    communicator: Arc<Communicator>,
    /// The first has the routines.
    streams: Vec<Stream>,
    operations: Vec<Operation>,
}

impl Batch {
    fn add(batches: &mut Vec<Batch>, operation: Operation) {
        let (communicator, stream) = (Arc::clone(&operation.communicator), operation.stream);
        let Some(batch) = batches.iter_mut().find(|batch| Arc::ptr_eq(&batch.communicator, &communicator))
        else {
            return batches.push(Batch { communicator, streams: vec![stream], operations: vec![operation] });
        };
        batch.streams.extend((!batch.streams.contains(&stream)).then_some(stream));
        batch.operations.push(operation);
    }

    /// Returns the capture that it is in.
    fn open(&self) -> Result<Option<u64>> {
        let Communicator { rank, device, ref latest, .. } = *self.communicator;
        for &stream in &self.streams {
            let its = runtime::device_of(stream)?;
            if its != device {
                let why = format!("rank {rank} is on device {device}, and its stream on device {its}");
                return Err(Error::Other(NCCL.execution_failed, why));
            }
        }
        self.streams[1..].iter().try_for_each(|&other| Event::after(other)?.precede(self.streams[0]))?;
        let capture = runtime::capture_of(self.streams[0])?;
        locked(latest)
            .iter()
            .filter(|it| it.1 == capture)
            .try_for_each(|(event, _)| event.precede(self.streams[0]))?;
        Ok(capture)
    }

    fn close(&self, capture: Option<u64>) -> Result {
        let end = Event::after(self.streams[0])?;
        self.streams[1..].iter().try_for_each(|&other| end.precede(other))?;
        *locked(&self.communicator.latest) = Some((end, capture));
        Ok(())
    }
}

/// Everything is offered before anything is waited for.
fn start(pending: Vec<Pending>) -> Result {
    let (mut formings, mut splits, mut batches) = (Vec::new(), Vec::new(), Vec::new());
    for pending in pending {
        match pending {
            Pending::Forming(forming) => formings.push(forming),
            Pending::Splitting(splitting) => splits.push((splitting.join(), splitting)),
            Pending::Operation(operation) => Batch::add(&mut batches, operation),
        }
    }
    // An operand that is refused has its finding, and the ranks stay in step.
    let (mut outcome, mut offered) = (Ok(()), Vec::new());
    for batch in &batches {
        let offer = || {
            let capture = batch.open()?;
            let meetings =
                batch.operations.iter().map(|it| it.offer(batch.streams[0], capture, &mut outcome));
            Ok((capture, meetings.collect::<Result<Vec<_>>>()?))
        };
        let offer = runtime::on_device(batch.communicator.device, offer);
        offered.push(offer.map_err(|error| batch.communicator.clique.fail(error))?);
    }
    formings.iter().try_for_each(Forming::complete)?;
    splits.iter().try_for_each(|(meeting, splitting)| splitting.complete(meeting))?;
    for (batch, (_, meetings)) in batches.iter().zip(&offered) {
        batch
            .operations
            .iter()
            .zip(meetings)
            .try_for_each(|(operation, meeting)| operation.agree(meeting))?;
    }
    for (batch, (capture, meetings)) in batches.iter().zip(&offered) {
        let take = || {
            let results =
                batch.operations.iter().zip(meetings).map(|(it, meeting)| it.take(batch.streams[0], meeting));
            results.fold(Ok(()), Result::and).and(batch.close(*capture))
        };
        outcome = outcome.and(runtime::on_device(batch.communicator.device, take));
    }
    outcome
}

api! { NCCL:
    fn ncclGroupStart(_) {
        with_group(|group| group.depth += 1);
        Ok(())
    }

    fn ncclGroupEnd(_) {
        end()
    }
}
