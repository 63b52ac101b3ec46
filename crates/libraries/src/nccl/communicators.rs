//! Making, splitting and destroying communicators.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use super::cliques::{Clique, Meeting, Presence, named};
use super::groups::{self, Pending};
use super::reductions::Factor;
use super::waiting::wait;
use super::{INVALID_USAGE, NCCL, misuse};
use crate::call::api;
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::{Handles, locked};
use crate::runtime::{self, Event};

const NO_COLOR: i32 = -1;

pub struct Communicator {
    pub clique: Arc<Clique>,
    pub rank: usize,
    pub device: i32,
    /// The end of its latest operation, with the capture that it was in. The next comes after it in any
    /// stream.
    pub latest: Mutex<Option<(Event, Option<u64>)>>,
    /// Those of `ncclRedOpCreatePreMulSum`.
    pub factors: Mutex<BTreeMap<u32, Factor>>,
}

pub static COMMUNICATORS: Handles<Arc<Communicator>> = Handles::new();

/// `ncclUniqueId`: two words that tell the process which made it, one of its own, and zeros.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct UniqueId([u64; 16]);

impl std::fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#x}", self.0[2])
    }
}

/// The cliques that still await a rank.
static FORMING: Mutex<BTreeMap<UniqueId, Arc<Clique>>> = Mutex::new(BTreeMap::new());

fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn this_process() -> [u64; 2] {
    static SECRET: LazyLock<u64> = LazyLock::new(random);
    [*SECRET, std::process::id().into()]
}

fn across_processes(why: &str) -> Error {
    Error::Lacks(format!("with ranks in several processes ({why})"))
}

fn create(handle: Out<Handle>, clique: &Arc<Clique>, rank: usize, device: i32) -> Result {
    let (latest, factors) = Default::default();
    COMMUNICATORS.create(
        handle,
        Arc::new(Communicator { clique: Arc::clone(clique), rank, device, latest, factors }),
    )?;
    match clique.set(rank, Presence::OnDevice(device)) {
        Presence::Awaited => Ok(()),
        _ => Err(clique.fail(misuse(format!("two calls have given rank {rank}")))),
    }
}

fn require_distinct(mut devices: impl Iterator<Item = i32>) -> Result {
    let mut seen = BTreeSet::new();
    devices
        .find(|&device| !seen.insert(device))
        .map_or(Ok(()), |it| Err(misuse(format!("two ranks are on device {it}"))))
}

fn init_rank(handle: Out<Handle>, size: i32, id: UniqueId, rank: i32) -> Result {
    require(!handle.is_null(), "comm is null")?;
    require((0..size).contains(&rank), "rank is negative, or not less than nranks")?;
    let (device, devices) = (runtime::current_device()?, runtime::device_count()?);
    if size == 1 {
        return create(handle, &Clique::new(1), 0, device);
    } else if id.0[..2] != this_process() {
        return Err(across_processes("commId is not from this one's ncclGetUniqueId"));
    } else if size > devices {
        return Err(across_processes(&format!("in one, {size} ranks need --devices {size}")));
    }
    let clique = Arc::clone(locked(&FORMING).entry(id).or_insert_with(|| Clique::new(size as usize)));
    if clique.size() != size as usize {
        return Err(clique.fail(misuse(format!("another rank has given {} for nranks", clique.size()))));
    }
    create(handle, &clique, rank as usize, device)?;
    groups::add(Pending::Forming(Forming(id, clique)))
}

pub struct Forming(UniqueId, Arc<Clique>);

impl Forming {
    pub fn complete(&self) -> Result {
        let Forming(id, clique) = self;
        let ranks = || locked(&clique.ranks).clone();
        let outcome = wait(|| {
            if ranks().contains(&Presence::Awaited) { clique.health().err().map(Err) } else { Some(Ok(())) }
        });
        locked(&FORMING).retain(|its_id, its| its_id != id || !Arc::ptr_eq(its, clique));
        let Some(outcome) = outcome else {
            let missing: Vec<_> =
                (0..).zip(ranks()).filter(|it| it.1 == Presence::Awaited).map(|it| it.0).collect();
            let why = format!(
                "no thread here calls ncclCommInitRank for {}; \
                 one thread's calls need ncclGroupStart and ncclGroupEnd",
                named(&missing)
            );
            return Err(clique.fail(across_processes(&why)));
        };
        let devices = ranks()
            .into_iter()
            .filter_map(|it| if let Presence::OnDevice(device) = it { Some(device) } else { None });
        outcome
            .and_then(|()| require_distinct(devices).map_err(|error| clique.fail(error)))
            .and(clique.health())
    }
}

/// A rank's part in a split. Each new clique is kept by its first rank's.
pub struct Split {
    color: i32,
    key: i32,
    clique: OnceLock<Arc<Clique>>,
}

pub struct Splitting {
    parent: Arc<Communicator>,
    /// Those that take part.
    ranks: Vec<usize>,
    color: i32,
    key: i32,
    result: Out<Handle>,
}

impl Splitting {
    pub fn join(&self) -> Arc<Meeting<Split>> {
        let slot = self.ranks.partition_point(|&rank| rank < self.parent.rank);
        self.parent.clique.splits.join(
            self.ranks.clone(),
            slot,
            Split { color: self.color, key: self.key, clique: OnceLock::new() },
        )
    }

    pub fn complete(&self, meeting: &Meeting<Split>) -> Result {
        self.parent.clique.complete(meeting, self.parent.rank, &|| "split of its communicator".to_owned())?;
        let mut members: Vec<_> = meeting.present().filter(|(_, split)| split.color == self.color).collect();
        members.sort_by_key(|(_, split)| split.key);
        match members
            .iter()
            .position(|&(rank, _)| rank == self.parent.rank)
            .filter(|_| self.color != NO_COLOR)
        {
            Some(rank) => create(
                self.result,
                members[0].1.clique.get_or_init(|| Clique::new(members.len())),
                rank,
                self.parent.device,
            ),
            None => Ok(()),
        }
    }
}

fn split(comm: Handle, excluded: &[i32], color: i32, key: i32, result: Out<Handle>) -> Result {
    let parent = COMMUNICATORS.get(comm)?;
    let all = 0..parent.clique.size();
    require(
        excluded.iter().all(|&rank| all.contains(&(rank as usize))),
        "an excluded rank is not in the communicator",
    )?;
    require(!excluded.contains(&(parent.rank as i32)), "an excluded rank may not make the call")?;
    result.set(Handle::default())?;
    let ranks = all.filter(|&rank| !excluded.contains(&(rank as i32))).collect();
    groups::add(Pending::Splitting(Splitting { parent, ranks, color, key, result }))
}

impl Communicator {
    fn flush(&self) -> Result {
        locked(&self.latest)
            .take()
            .filter(|(_, capture)| capture.is_none())
            .map_or(Ok(()), |(event, _)| event.wait())
    }
}

fn end(comm: Handle, presence: Presence) -> Result {
    if comm.is_null() {
        return Ok(());
    }
    let communicator = COMMUNICATORS.get(comm)?;
    COMMUNICATORS.destroy(comm)?;
    communicator.clique.set(communicator.rank, presence);
    if presence == Presence::Aborted { Ok(()) } else { communicator.flush() }
}

api! { NCCL:
    fn ncclGetUniqueId(_, unique_id: Out<UniqueId>) {
        let (mut words, [secret, process]) = ([0; 16], this_process());
        words[..3].copy_from_slice(&[secret, process, random()]);
        unique_id.set(UniqueId(words))
    }

    /// Nothing in a configuration changes a result. A call that need not block may do so.
    fn ncclCommInitRank | ncclCommInitRankConfig(_, comm: Out<Handle>, nranks: i32, id: UniqueId, rank: i32) {
        groups::member(|| init_rank(comm, nranks, id, rank))
    }

    fn ncclCommInitRankScalable(
        _, comm: Out<Handle>, nranks: i32, rank: i32, id_count: i32, ids: In<UniqueId>,
    ) {
        require(id_count > 0, "nId is not positive")?;
        groups::member(|| init_rank(comm, nranks, ids.get()?, rank))
    }

    fn ncclCommInitAll(_, comms: Out<Handle>, ndev: i32, devlist: In<i32>) {
        let (size, known) = (count("ndev", ndev)?, 0..runtime::device_count()?);
        let lack = "there is no such device; --devices gives more";
        require(!comms.is_null(), "comms is null")?;
        require(ndev <= known.end || !devlist.is_null(), lack)?;
        let devices = if devlist.is_null() {
            (0..ndev).collect()
        } else {
            devlist.to_vec(size.min(known.len() + 1))?
        };
        require(devices.iter().all(|device| known.contains(device)), lack)?;
        require_distinct(devices.iter().copied())?;
        let clique = Clique::new(size);
        devices
            .iter()
            .enumerate()
            .try_for_each(|(rank, &device)| create(comms.offset(rank), &clique, rank, device))
    }

    fn ncclCommSplit(_, comm: Handle, color: i32, key: i32, newcomm: Out<Handle>) {
        groups::member(|| split(comm, &[], color, key, newcomm))
    }

    fn ncclCommShrink(_, comm: Handle, excluded: In<i32>, excluded_count: i32, newcomm: Out<Handle>) {
        let size = COMMUNICATORS.get(comm)?.clique.size();
        require(
            (1..size).contains(&(excluded_count as usize)),
            "excludeRanksCount must be positive and leave a rank",
        )?;
        groups::member(|| split(comm, &excluded.to_vec(excluded_count as usize)?, 0, 0, newcomm))
    }

    fn ncclCommFinalize(_, comm: Handle) {
        if comm.is_null() { Ok(()) } else { COMMUNICATORS.get(comm)?.flush() }
    }

    fn ncclCommDestroy(_, comm: Handle) {
        end(comm, Presence::Destroyed)
    }

    fn ncclCommAbort(_, comm: Handle) {
        end(comm, Presence::Aborted)
    }

    fn ncclCommGetAsyncError(_, comm: Handle, async_error: Out<u32>) {
        async_error.set(COMMUNICATORS.get(comm)?.clique.health().map_or(INVALID_USAGE.0, |()| 0))
    }

    fn ncclCommCount(_, comm: Handle, count: Out<i32>) {
        count.set(COMMUNICATORS.get(comm)?.clique.size() as i32)
    }

    fn ncclCommCuDevice(_, comm: Handle, device: Out<i32>) {
        device.set(COMMUNICATORS.get(comm)?.device)
    }

    fn ncclCommUserRank(_, comm: Handle, rank: Out<i32>) {
        rank.set(COMMUNICATORS.get(comm)?.rank as i32)
    }

    /// Registering only makes NCCL faster, and it may give a null handle.
    fn ncclCommRegister | ncclCommWindowRegister(
        _, comm: Handle, _buff: Pointer, _size: usize, handle: Out<Handle>,
    ) {
        COMMUNICATORS.get(comm).and_then(|_| handle.set(Handle::default()))
    }

    fn ncclCommDeregister | ncclCommWindowDeregister(_, comm: Handle, _handle: Handle) {
        COMMUNICATORS.get(comm).map(drop)
    }

    fn ncclMemAlloc(_, ptr: Out<Pointer>, size: usize) {
        require(!ptr.is_null(), "ptr is null")?;
        ptr.set(runtime::allocate(size)?)
    }

    fn ncclMemFree(_, ptr: Pointer) {
        runtime::free(ptr)
    }
}
