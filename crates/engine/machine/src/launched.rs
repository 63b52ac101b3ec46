//! From an address to the bytes that it means, or to the reason why it means none.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use ir::address::{
    LocalAddress, MEMBER_BIAS, MEMBER_WINDOW, PARAM_BASE, SHARED_WINDOW, in_heap, offset_within, shared_base,
};
use ir::code::Code;
use ir::tables::{ObjectKind, SharedKey};
use ir::teams::Teams;
use ir::{Address, Checks, Kernel, Mode, Native, Space};
use memory::{Memory, Miss, Object, PADDING, Problem, Region};

use crate::launch::Launch;
use crate::window::Windows;

/// A kernel with the shape and arguments of one launch.
pub struct Launched {
    pub kernel: Arc<Kernel>,
    pub launch: Launch,
    pub starts: memory::clock::StartTimes,

    /// What its observers are to look for.
    pub checks: Checks,
    /// Without them collectives and observers go lane by lane, as the reference for tests.
    pub takes_shortcuts: bool,
    /// `Some` for an OpenMP kernel.
    pub teams: Option<Teams>,
    /// The objects that the launch may write, if that is known.
    written: OnceLock<Option<Vec<u64>>>,
    /// For each slot of the shared addresses, its variable's offset and size in a block's bytes.
    pub shared: Vec<(u32, u32)>,
    pub(crate) shared_bytes: usize,
    /// Those of them that the driver clears.
    pub(crate) reserved_shared: std::ops::Range<usize>,
    #[cfg(target_arch = "x86_64")]
    pub avx2: Option<ir::simd::Avx2>,
}

/// Bytes that are known to be in bounds.
#[derive(Debug, Clone, Copy)]
pub enum Location {
    /// Valid for the whole access, for as long as the `Memory` is borrowed.
    Global(*mut u8),
    /// Offsets in the block's shared bytes, the thread's stack and the launch's arguments.
    Shared(usize),
    Local(usize),
    Argument(usize),
}

/// The objects that a worker has used lately. It must not outlive the borrow of the memory.
pub struct RegionCache {
    regions: [Region; 64],
    /// Made on first use, which only the interpreter has.
    pub windows: Option<Windows>,
    /// The executor's own.
    pub scratch: Option<Box<dyn Any>>,
}

impl RegionCache {
    pub fn new() -> RegionCache {
        RegionCache { regions: [Region::EMPTY; 64], windows: None, scratch: None }
    }

    #[inline(always)]
    pub fn windows(&mut self, code: &Code) -> &mut Windows {
        self.windows.get_or_insert_with(|| Windows::new(code))
    }

    /// The live object at `address`, or an empty region.
    #[inline(always)]
    pub fn find(&mut self, memory: &Memory, address: Address) -> Region {
        let entry = &mut self.regions[((address.0 >> 28).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize];
        if address.0.wrapping_sub(entry.base) < entry.size { *entry } else { refill(entry, memory, address) }
    }
}

impl Default for RegionCache {
    fn default() -> RegionCache {
        RegionCache::new()
    }
}

#[cold]
fn refill(entry: &mut Region, memory: &Memory, address: Address) -> Region {
    let region = memory.region(address).unwrap_or(Region::EMPTY);
    // A kernel can free what is on the heap at any time.
    if !in_heap(address) {
        *entry = region;
    }
    region
}

impl Launched {
    pub fn new(kernel: Arc<Kernel>, mut launch: Launch) -> Launched {
        let fixed = kernel.tables.shared_bytes;
        let variables = kernel.tables.shared.iter().map(|variable| match variable.key {
            SharedKey::Dynamic => (fixed, launch.dynamic_shared),
            SharedKey::Whole => (0, fixed + launch.dynamic_shared),
            _ => (variable.offset, variable.size),
        });
        let mut shared: Vec<_> = std::iter::once((0, 0)).chain(variables).collect();
        let mut end = fixed + launch.dynamic_shared;
        for argument in &launch.shared_arguments {
            let pointer = Address::join(shared_base(shared.len()), SHARED_WINDOW).0.to_le_bytes();
            launch.arguments[argument.offset as usize..][..pointer.len()].copy_from_slice(&pointer);
            shared.push((end.next_multiple_of(16), argument.size));
            end = end.next_multiple_of(16) + argument.size;
        }
        if launch.is_padded && kernel.options.mode == Mode::Run {
            end = 0;
            for (offset, size) in &mut shared {
                (*offset, end) = (end, end + size.next_multiple_of(PADDING as u32));
            }
        }
        let reserved = kernel.tables.shared.iter().position(|variable| variable.key == SharedKey::Reserved);
        let (start, size) = shared[reserved.map_or(0, |index| index + 1)];
        Launched {
            reserved_shared: start as usize..(start + size) as usize,
            starts: Default::default(),
            checks: launch.checks(&kernel),
            takes_shortcuts: kernel.options.native != Native::Never || kernel.options.mode == Mode::Debug,
            teams: kernel
                .teams
                .and_then(|layout| Teams::new(layout, &launch.arguments, launch.grid, launch.block)),
            written: OnceLock::new(),
            shared,
            shared_bytes: end as usize,
            #[cfg(target_arch = "x86_64")]
            avx2: vectors_for(kernel.options.isa),
            kernel,
            launch,
        }
    }

    /// Runs `work` out of line, compiled for the vector instructions that the launch may use.
    #[inline(always)]
    pub fn with_vectors<R>(&self, work: impl FnOnce() -> R) -> R {
        use ir::simd::Vectors;
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = self.avx2 {
            return simd.apart(work);
        }
        ir::simd::Portable.apart(work)
    }

    pub(crate) fn is_padded(&self) -> bool {
        self.launch.is_padded && self.kernel.options.mode == Mode::Run
    }

    /// The generic address of the shared variable in a slot.
    #[inline(always)]
    pub(crate) fn shared_start(&self, slot: usize) -> Address {
        let skew = self.kernel.tables.shared.get(slot.wrapping_sub(1)).map_or(0, |variable| variable.skew);
        Address::join(shared_base(slot) + skew, SHARED_WINDOW)
    }

    /// The shared variable whose slot `address` is in, among a block's `bytes`.
    #[inline(always)]
    pub fn shared_region(&self, bytes: &mut [u8], address: Address) -> Option<Region> {
        let &(start, size) = self.shared.get(address.shared_slot())?;
        let base = self.shared_start(address.shared_slot()).0;
        let host = bytes.as_mut_ptr().wrapping_add(start as usize);
        Some(Region { base, size: size.into(), host, writable: true, ..Region::EMPTY })
    }

    /// The word of the arguments at `offset`, padded with zeros.
    pub fn argument(&self, offset: u32) -> u32 {
        let bytes = self.launch.arguments.iter().skip(offset as usize).take(4);
        bytes.rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }

    /// `stack` is the size of a thread's stack in bytes.
    pub fn locate(
        &self,
        (memory, regions): (&Memory, &mut RegionCache),
        stack: usize,
        address: Address,
        size: u64,
        write: bool,
    ) -> Result<Location, Miss> {
        let within =
            |base: u64, len: u64| offset_within((base, len), address.0, size).map(|offset| offset as usize);
        let (place, writable) = match address.space() {
            Space::Shared => {
                let slot = address.shared_slot();
                let place = self.shared.get(slot).and_then(|&(start, len)| {
                    Some(start as usize + within(self.shared_start(slot).0, len.into())?)
                });
                (place.map(Location::Shared), true)
            }
            Space::Local => {
                (self.local_offset(LocalAddress::decode(address), size, stack).map(Location::Local), true)
            }
            Space::Param => {
                (within(PARAM_BASE.0, self.launch.arguments.len() as u64).map(Location::Argument), false)
            }
            _ => {
                let region = regions.find(memory, address);
                let Some(offset) = within(region.base, region.size).filter(|_| region.size > 0) else {
                    let member = self.member_at(address).map(|member| member.miss(Problem::OutOfBounds));
                    return Err(member.unwrap_or_else(|| memory.miss(address)));
                };
                let writable = region.writable || (write && self.is_anothers_constant(memory, address));
                (Some(Location::Global(region.host.wrapping_add(offset))), writable)
            }
        };
        match place {
            Some(place) if writable || !write => Ok(place),
            Some(_) => Err(self.miss(memory, address, Problem::ReadOnly)),
            None => Err(self.miss(memory, address, Problem::OutOfBounds)),
        }
    }

    /// The array in a structure that the address has left.
    #[cold]
    fn member_at(&self, address: Address) -> Option<Object> {
        let (name, size) =
            self.kernel.tables.members.get(address.high().checked_sub(MEMBER_WINDOW)? as usize)?;
        let base = Address::join(MEMBER_BIAS, address.high());
        Some(Object::declared(ObjectKind::Member, base, (*size).into(), Some(name)))
    }

    /// To other modules a constant variable is global memory, which they may write.
    #[cold]
    fn is_anothers_constant(&self, memory: &Memory, address: Address) -> bool {
        memory.object_near(address).is_some_and(|object| {
            object.kind == ObjectKind::ConstantVariable && !self.kernel.source.has_variable_at(object.base)
        })
    }

    #[inline(always)]
    pub fn local_offset(&self, address: LocalAddress, size: u64, stack: usize) -> Option<usize> {
        let (start, len) = match address.object.checked_sub(1) {
            Some(index) => {
                let object = self.kernel.tables.locals.get(usize::from(index))?;
                (u64::from(address.frame + object.offset), u64::from(object.size))
            }
            None => (0, stack as u64),
        };
        let offset = u64::try_from(address.offset).ok()?;
        let len = (start + len).min(stack as u64).checked_sub(start)?;
        offset_within((start, len), offset, size).map(|_| offset as usize)
    }

    /// A problem with the object that `address` belongs to.
    pub fn miss(&self, memory: &Memory, address: Address, problem: Problem) -> Miss {
        Miss { problem, object: self.object_at(memory, address).map(Box::new) }
    }

    pub fn object_at(&self, memory: &Memory, address: Address) -> Option<Object> {
        let tables = &self.kernel.tables;
        match address.space() {
            Space::Shared => {
                let slot = address.shared_slot();
                let (name, dynamic) = match tables.shared.get(slot.checked_sub(1)?) {
                    Some(variable) => (&*variable.name, variable.key == SharedKey::Dynamic),
                    None => (&*self.launch.shared_arguments.get(slot - 1 - tables.shared.len())?.name, true),
                };
                let kind = if dynamic { ObjectKind::DynamicShared } else { ObjectKind::SharedVariable };
                let base = self.shared_start(slot);
                Some(Object::declared(kind, base, self.shared[slot].1.into(), Some(name)))
            }
            Space::Local => {
                let pointer = LocalAddress::decode(address);
                let object = tables.locals.get(usize::from(pointer.object.checked_sub(1)?))?;
                let base = LocalAddress { offset: (pointer.frame + object.offset).cast_signed(), ..pointer }
                    .encode();
                Some(Object::declared(object.kind, base, object.size.into(), object.name.as_deref()))
            }
            Space::Param => Some(Object::declared(
                ObjectKind::Parameters,
                PARAM_BASE,
                self.launch.arguments.len() as u64,
                None,
            )),
            _ if self.teams.is_some_and(|teams| teams.is_on_a_stack(address)) => {
                memory.object_near(address).map(|stacks| Object { kind: ObjectKind::LocalFrame, ..stacks })
            }
            _ => memory.object_near(address),
        }
    }

    /// Where the objects start that it may write through its arguments. `None` if it may write any.
    #[inline(always)]
    pub fn written_objects(&self, memory: &Memory) -> Option<&[u64]> {
        let written = self.written.get_or_init(|| {
            let offsets = self.kernel.written_arguments.as_ref()?;
            let pointers = offsets.iter().map(|&at| Address::join(self.argument(at), self.argument(at + 4)));
            Some(
                pointers
                    .filter_map(|pointer| memory.object_near(pointer))
                    .map(|object| object.base.0)
                    .collect(),
            )
        });
        written.as_deref()
    }

    /// Whether a store of the launch could reach the object that starts here.
    #[inline(always)]
    pub fn may_be_written(&self, memory: &Memory, base: u64) -> bool {
        // Variables and the kernels' heap are reached without arguments.
        self.written_objects(memory).is_none_or(|written| written.contains(&base))
            || Address(base).is_reached_by_name()
    }
}

/// The token for the interpreter's vector path, if `isa` has one.
#[cfg(target_arch = "x86_64")]
pub(crate) fn vectors_for(isa: ir::Isa) -> Option<ir::simd::Avx2> {
    ir::simd::Avx2::detect().filter(|_| isa != ir::Isa::Portable)
}
