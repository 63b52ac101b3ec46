//! Collectives and messages: what each rank sends, and what it makes of the others' data.

use std::fmt;
use std::sync::{Arc, Mutex};

use Pattern::*;

use super::cliques::Meeting;
use super::communicators::{COMMUNICATORS, Communicator};
use super::groups::{self, Pending};
use super::reductions::{Factor, Reduction, kind_of};
use super::{NCCL, misuse};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::{Carried, Device};
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, Pointer, Stream};
use crate::handles::locked;
use crate::numbers::DataType;
use crate::runtime::Event;

/// With a root or a peer, if it has one.
#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    AllReduce,
    ReduceScatter,
    AllGather,
    AllToAll,
    Reduce(usize),
    Gather(usize),
    Broadcast(usize),
    Scatter(usize),
    Send(usize),
    Receive(usize),
}

/// What the ranks' calls must agree on.
#[derive(Clone, Copy)]
struct Terms {
    call: Call,
    pattern: Pattern,
    /// The elements in a block, which is what goes from one rank to another.
    count: usize,
    kind: (DataType, &'static str),
    reduction: Option<Reduction>,
}

impl Terms {
    fn block(&self) -> usize {
        self.count.saturating_mul(self.kind.0.size())
    }

    /// Data that is only moved is just bytes to NCCL.
    fn agrees_with(&self, other: &Terms) -> bool {
        (self.pattern == other.pattern || matches!(self.pattern, Send(_) | Receive(_)))
            && (self.block(), self.reduction) == (other.block(), other.reduction)
            && (self.reduction.is_none() || self.kind == other.kind)
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} {}", self.call.name(), self.count, self.kind.1)?;
        self.reduction.iter().try_for_each(|reduction| write!(f, " by nccl{reduction:?}"))?;
        match self.pattern {
            Reduce(root) | Gather(root) | Broadcast(root) | Scatter(root) => write!(f, " with root {root}"),
            Send(peer) => write!(f, " to rank {peer}"),
            Receive(peer) => write!(f, " from rank {peer}"),
            _ => Ok(()),
        }
    }
}

/// What a rank has sent. It is filled in the stream's turn, again in each launch of a graph.
type Parcel = Arc<Mutex<Option<Arc<Carried>>>>;

pub struct Offer {
    terms: Terms,
    capture: Option<u64>,
    /// With the event that follows its filling.
    parcel: Option<(Parcel, Event)>,
}

pub struct Operation {
    pub communicator: Arc<Communicator>,
    pub stream: Stream,
    terms: Terms,
    factor: Option<Factor>,
    sendbuff: Pointer,
    recvbuff: Pointer,
}

impl Operation {
    /// Whether each receiver has a block of its own in what is sent.
    fn is_scattered(&self) -> bool {
        matches!(self.terms.pattern, ReduceScatter | AllToAll | Scatter(_))
    }

    /// The reduction of one rank's data is a copy.
    fn reduction(&self) -> Option<Reduction> {
        self.terms
            .reduction
            .filter(|&reduction| self.communicator.clique.size() > 1 || reduction == Reduction::PreMulSum)
    }

    fn sent(&self) -> Option<Array> {
        let blocks = match self.terms.pattern {
            Receive(_) => return None,
            Broadcast(root) | Scatter(root) if root != self.communicator.rank => return None,
            _ if self.is_scattered() => self.communicator.clique.size(),
            _ => 1,
        };
        Some(Array::dense(
            c"sendbuff",
            self.sendbuff,
            self.terms.kind.0,
            self.terms.count.saturating_mul(blocks),
        ))
    }

    fn receives(&self) -> bool {
        match self.terms.pattern {
            Send(_) => false,
            Reduce(root) | Gather(root) => root == self.communicator.rank,
            _ => true,
        }
    }

    /// Queues the read of what it sends, and goes to meet its peers. A refused read is left in `outcome`.
    pub fn offer(
        &self,
        stream: Stream,
        capture: Option<u64>,
        outcome: &mut Result,
    ) -> Result<Arc<Meeting<Offer>>> {
        let (Communicator { clique, rank, .. }, terms) = (&*self.communicator, self.terms);
        let parcel = self.sent().map(|sent| {
            let (parcel, factor, is_reduced) =
                (Parcel::default(), self.factor.clone(), self.reduction().is_some());
            let its_parcel = Arc::clone(&parcel);
            let read = terms.call.enqueue(stream, move |device| {
                *locked(&its_parcel) = None;
                let mut data = if is_reduced {
                    Carried { bytes: device.read(&sent)?, unset: None }
                } else {
                    device.carry(&sent)?
                };
                factor
                    .iter()
                    .filter(|_| is_reduced)
                    .try_for_each(|factor| factor.scale(device, &mut data.bytes))?;
                *locked(&its_parcel) = Some(Arc::new(data));
                Ok(())
            });
            *outcome = outcome.clone().and(read);
            Event::after(stream).map(|event| (parcel, event))
        });
        let offer = Offer { terms, capture, parcel: parcel.transpose()? };
        Ok(match terms.pattern {
            Send(peer) => clique.messages.join(vec![*rank, peer], 0, offer),
            Receive(peer) => clique.messages.join(vec![peer, *rank], 1, offer),
            _ => clique.collectives.join((0..clique.size()).collect(), *rank, offer),
        })
    }

    /// Waits for its peers' calls, and compares them.
    pub fn agree(&self, meeting: &Meeting<Offer>) -> Result {
        let Communicator { clique, rank, .. } = &*self.communicator;
        clique.complete(meeting, *rank, &|| self.terms.to_string())?;
        let offers: Vec<_> = meeting.present().collect();
        let (first_rank, first) = offers[0];
        if let Some((other_rank, other)) =
            offers.iter().find(|(_, other)| !first.terms.agrees_with(&other.terms))
        {
            let why =
                format!("rank {first_rank}'s {} meets rank {other_rank}'s {}", first.terms, other.terms);
            return Err(clique.fail(misuse(why)));
        }
        if offers.iter().any(|(_, other)| other.capture != first.capture) {
            return Err(
                clique.fail(Error::Lacks("with ranks that are captured in different graphs".to_owned()))
            );
        }
        Ok(())
    }

    /// Queues the write of what it receives, after the reads that it needs.
    pub fn take(&self, stream: Stream, meeting: &Meeting<Offer>) -> Result {
        if !self.receives() {
            return Ok(());
        }
        let (terms, own_rank, reduction) = (self.terms, self.communicator.rank, self.reduction());
        let start = if self.is_scattered() { own_rank.saturating_mul(terms.block()) } else { 0 };
        let first = Array::dense(c"recvbuff", self.recvbuff, terms.kind.0, terms.count);
        let (mut parcels, mut blocks) = (Vec::new(), Vec::new());
        for (at, (rank, (parcel, event))) in
            meeting.present().filter_map(|(rank, it)| Some((rank, it.parcel.as_ref()?))).enumerate()
        {
            event.precede(stream)?;
            let block = first.run(at.wrapping_mul(terms.count), terms.count);
            // A block that is in its place already is not written, so other streams may go on reading it.
            let is_in_place = rank == own_rank
                && !self.sendbuff.is_null()
                && block.address.0 == self.sendbuff.0.wrapping_add(start as u64);
            if reduction.is_some() || !is_in_place {
                parcels.push(Arc::clone(parcel));
                blocks.push(block);
            }
        }
        terms.call.enqueue(stream, move |device: &Device| {
            // One is empty if its read was refused.
            let sent: Vec<_> = parcels
                .iter()
                .map(|parcel| locked(parcel).clone())
                .collect::<Option<_>>()
                .ok_or(Error::Device)?;
            let part = |bytes| -> &[u8] { &<Vec<u8>>::as_slice(bytes)[start..][..terms.block()] };
            let parts: Vec<_> = sent.iter().map(|data| part(&data.bytes)).collect();
            if let Some(reduction) = reduction {
                return device.write(&first, &reduction.apply(terms.kind.0, &parts));
            }
            let marks = |data| {
                <Option<Vec<u8>>>::as_ref(data)
                    .map_or_else(|| vec![0; terms.block()], |marks| part(marks).to_vec())
            };
            let has_unset = sent.iter().any(|data| data.unset.is_some());
            let unset = has_unset.then(|| sent.iter().flat_map(|data| marks(&data.unset)).collect());
            device.put(&blocks, &Carried { bytes: parts.concat(), unset })
        })
    }
}

/// The arguments that every operation has.
struct Arguments {
    buffers: [Pointer; 2],
    count: usize,
    datatype: u32,
    comm: Handle,
    stream: Stream,
}

fn request(
    call: Call,
    arguments: Arguments,
    op: Option<u32>,
    rank: i32,
    pattern: fn(usize) -> Pattern,
) -> Result {
    let Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream } = arguments;
    groups::member(|| {
        let (communicator, kind) = (COMMUNICATORS.get(comm)?, kind_of(datatype)?);
        require(
            (0..communicator.clique.size()).contains(&(rank as usize)),
            "the root or peer is no rank of the communicator",
        )?;
        let (reduction, factor) = op.map(|op| Reduction::of(op, kind.0, &communicator)).transpose()?.unzip();
        communicator.clique.health()?;
        if count == 0 {
            return Ok(());
        }
        let terms = Terms { call, pattern: pattern(rank as usize), count, kind, reduction };
        groups::add(Pending::Operation(Operation {
            communicator,
            stream,
            terms,
            factor: factor.flatten(),
            sendbuff,
            recvbuff,
        }))
    })
}

// A function whose name ends in `Config` has one more parameter, which only tunes it.
api! { NCCL:
    fn ncclAllReduce | ncclAllReduceConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, op: u32, comm: Handle,
        stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            Some(op),
            0,
            |_| AllReduce,
        )
    }

    fn ncclReduceScatter | ncclReduceScatterConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, op: u32, comm: Handle,
        stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            Some(op),
            0,
            |_| ReduceScatter,
        )
    }

    fn ncclReduce | ncclReduceConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, op: u32, root: i32,
        comm: Handle, stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            Some(op),
            root,
            Reduce,
        )
    }

    fn ncclAllGather | ncclAllGatherConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, comm: Handle, stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            None,
            0,
            |_| AllGather,
        )
    }

    fn ncclAlltoAll | ncclAlltoAllConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, comm: Handle, stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            None,
            0,
            |_| AllToAll,
        )
    }

    fn ncclGather | ncclGatherConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, root: i32, comm: Handle,
        stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            None,
            root,
            Gather,
        )
    }

    fn ncclScatter | ncclScatterConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, root: i32, comm: Handle,
        stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            None,
            root,
            Scatter,
        )
    }

    fn ncclBroadcast | ncclBroadcastConfig(
        call, sendbuff: Pointer, recvbuff: Pointer, count: usize, datatype: u32, root: i32, comm: Handle,
        stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, recvbuff], count, datatype, comm, stream },
            None,
            root,
            Broadcast,
        )
    }

    fn ncclBcast(call, buff: Pointer, count: usize, datatype: u32, root: i32, comm: Handle, stream: Stream) {
        request(
            call,
            Arguments { buffers: [buff, buff], count, datatype, comm, stream },
            None,
            root,
            Broadcast,
        )
    }

    fn ncclSend(
        call, sendbuff: Pointer, count: usize, datatype: u32, peer: i32, comm: Handle, stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [sendbuff, Pointer(0)], count, datatype, comm, stream },
            None,
            peer,
            Send,
        )
    }

    fn ncclRecv(
        call, recvbuff: Pointer, count: usize, datatype: u32, peer: i32, comm: Handle, stream: Stream,
    ) {
        request(
            call,
            Arguments { buffers: [Pointer(0), recvbuff], count, datatype, comm, stream },
            None,
            peer,
            Receive,
        )
    }
}
