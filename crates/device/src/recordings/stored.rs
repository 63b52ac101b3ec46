//! Converts between the live protocol's requests and those that files hold.
//!
//! The tables name every variant and field, so a change to either side stops the build here. The stored type
//! then stays as it is, and the live one gets a conversion of its own, as `Operand` has.

use std::ops::Range;

use protocol::{Architecture, Request, Settings};
use recording::request as file;

/// A live type, and the one that stands for it in a file.
trait Stored {
    type As;
    fn store(&self) -> Self::As;
    fn load(stored: Self::As) -> Self;
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type As = $type;
            fn store(&self) -> $type { self.clone() }
            fn load(stored: $type) -> $type { stored }
        }
    )*};
}

macro_rules! identifiers {
    ($($name:ident),*) => {$(
        impl Stored for protocol::$name {
            type As = u64;
            fn store(&self) -> u64 { self.0 }
            fn load(stored: u64) -> Self { Self(stored) }
        }
    )*};
}

macro_rules! structs {
    ($($live:ty => $stored:ident { $($field:ident),* })*) => {$(
        impl Stored for $live {
            type As = file::$stored;
            fn store(&self) -> Self::As { file::$stored { $($field: self.$field.store()),* } }
            fn load(stored: Self::As) -> Self { Self { $($field: Stored::load(stored.$field)),* } }
        }
    )*};
}

macro_rules! enums {
    ($($live:ty => $stored:ident { $($variant:ident $(($only:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Stored for $live {
            type As = file::$stored;
            fn store(&self) -> Self::As {
                match self {$(
                    Self::$variant $(($only))? $({ $($field),* })? =>
                        file::$stored::$variant $(($only.store()))? $({ $($field: $field.store()),* })?,
                )*}
            }
            fn load(stored: Self::As) -> Self {
                match stored {$(
                    file::$stored::$variant $(($only))? $({ $($field),* })? =>
                        Self::$variant $((Stored::load($only)))? $({ $($field: Stored::load($field)),* })?,
                )*}
            }
        }
    )*};
}

/// A stored request, by the name after `as` if there is one.
macro_rules! stored_request {
    ($name:ident; $($fields:tt)*) => { file::Request::$name $($fields)* };
    ($live:ident as $name:ident; $($fields:tt)*) => { file::Request::$name $($fields)* };
}

macro_rules! requests {
    (stored: $($live:ident $(as $name:ident)? $(($only:ident))? $({ $($field:ident),* })?),*;
     left_out: $($left_out:ident),*;) => {
        /// `None` for a request that a replay can do without.
        pub fn store(request: &Request) -> Option<file::Request> {
            match request {
                $(Request::$live $(($only))? $({ $($field),* })? => Some(stored_request!(
                    $live $(as $name)?; $(($only.store()))? $({ $($field: $field.store()),* })?
                )),)*
                $(Request::$left_out { .. })|* => None,
            }
        }

        pub fn load(request: file::Request) -> Request {
            match request {$(
                stored_request!($live $(as $name)?; $(($only))? $({ $($field),* })?) =>
                    Request::$live $((Stored::load($only)))? $({ $($field: Stored::load($field)),* })?,
            )*}
        }
    };
}

requests! {
    stored:
        Note(text), Caveat(text), Fail(text), CallFailed { error, arguments },
        Allocate { kind, size, tag }, AllocateInspectable { size }, AllocateSpaced { size },
        Register { address, size, tag }, Free { address, kinds }, Release { address },
        FreeInOrder { queue, address, kind }, PlaceMemory as Place(placement), Mapped(construct),
        SetHeapLimit(bytes), Declare(declaration), CreateTexture(texture), DestroyTexture(handle),
        Copy { transfer, from }, Fill { transfer, pattern }, CheckTransfer as Vet { to, from, extent },
        TakePtxUpTo(capability), Load { program, images, eager }, LoadInstance as LoadTwin { program, of },
        Unload(program), Kernel { program, name, kernel }, Variable { program, name },
        Launch(launch), Record { queue, event }, AwaitEvent { queue, event }, AwaitWord { queue, expectation },
        ForgetEvent(event), Elapsed { from, to }, Gate { queue, gate }, NextGate, OpenGate(gate),
        Hold { queue, gate }, Access { queue, operands },
        Query(work), AllocatedInOrder { queue, address }, AwaitTrigger { queue, event, is_prerequisite, is_at_start },
        OverlapLaunches(queue), Cached { address, queue, recorded }, TakenFromCache { address, queue },
        MoreQueues, WaitsAreExplicit, SetDevice as Seat { device, peers }, IsolateTests, Recover, Exiting,
        HostAccess { address, size, writes, is_wide, is_polled }, HostRows { queue, rows, extent, writes },
        FiresEarly { event, is_at_start }, HostStored { address, size }, WatchesFlags(watches),
        HostFreed, UsesFreed { address, size, writes, is_local },
        Finish(work), Drain, Reset;
    left_out:
        Log, Guards, Refused, Settings, Describe, MemoryUsage, WatchesAccesses, AllocateWindow, Validate, KernelNames,
        Caller, FollowUnset, FailedUnlessRead, FailureRead, ForgetQueue, Verdict;
}

plain!(bool, u8, u16, u32, u64, String, (u64, u64), Range<u64>);
identifiers!(QueueId, EventId, GateId, ProgramId, KernelId);

structs! {
    protocol::Queue => Queue { id, order }
    protocol::Expectation => Expectation { address, size, comparison, value }
    protocol::Allowed => Allowed { read, write, atomic }
    protocol::Grants => Grants { read, write }
    protocol::Construct => Construct { allocations, items, table, bare_pointers }
    protocol::MappedItem => MappedItem { at, size, clause, is_blank }
    protocol::Transfer => Transfer { queue, to, extent, blocking }
    protocol::Region => Region { address, row_pitch, slice_pitch, on_device }
    protocol::Extent => Extent { width, height, depth }
    protocol::Image => Image { name, size }
    protocol::Launch => Launch {
        queue, kernel, grid, block, dynamic_shared, cooperative, cluster, arguments, range
    }
    protocol::Range => NdRange { offset, environment, shared, buffers, mapped }
    protocol::SharedArgument => SharedArgument { name, offset, size }
    protocol::BufferArgument => BufferArgument { name, address, size, readable, writable }
    protocol::MappedBytes => MappedBytes { address, size, for_writing }
    protocol::Axis => Axis { count, stride }
    texture::Texture => Texture { format, geometry, levels, sampler }
    texture::Format => Format { number, channel_bytes, channels, normalized }
    texture::Geometry => Geometry { dimensions, layered, cube }
    texture::Level => Level { address, size, row_pitch }
}

enums! {
    protocol::Order => Order { Exclusive, Shared, Independent, Graph, Activity }
    protocol::Work => Work { Context, Queue(queue), Event(event) }
    protocol::Comparison => Comparison { AtLeast, Equal, ShareABit, ShareAZero }
    protocol::MemoryKind => MemoryKind { Device, Managed, Pinned, Registered, Internal }
    protocol::Placement => Placement {
        Reserve { size, alignment, wish }, Unreserve(address), Create { pages, size, device }, Release(pages),
        Map { address, size, pages }, Unmap(address), Grant { address, grants }, Promise { size },
        Fulfil { queue, address, device, grants }, Word
    }
    protocol::Declaration => Declaration {
        Pool { pool, address, size, is_exclusive, name }, ResetPool(pool), DropPool(pool),
        Part { pool, address, size }, Resize { address, size }, DropPart(address), Name { address, name },
        Permit { scope, address, allowed }, PermitOwner { scope, owner, allowed }, Scope { scope, inherited },
        ResetScope(scope), DropScope(scope), Bind { binding, scope, inherited }, Unbind(binding),
        LaunchWith(binding), Set { address, size }
    }
    protocol::ItemAddress => ItemAddress { Known(address), InTable(index) }
    protocol::Use => Use { Read, Carry, Write, WillRead, WillWrite }
    texture::Number => Number { Signed, Unsigned, Float }
    texture::AddressMode => AddressMode { Wrap, Clamp, Mirror, Border }
}

/// A run that is recorded gets no windows, so none of its operands is in place.
impl Stored for protocol::Operand {
    type As = file::Operand;

    fn store(&self) -> file::Operand {
        let Self { name, used, address, alignment, width, axes, unset, is_in_place: _ } = self.clone();
        file::Operand { name, used: used.store(), address, alignment, width, axes: axes.store(), unset }
    }

    fn load(file::Operand { name, used, address, alignment, width, axes, unset }: file::Operand) -> Self {
        let (used, axes) = (Stored::load(used), Stored::load(axes));
        Self { name, used, address, alignment, width, axes, unset, is_in_place: false }
    }
}

/// JSON has no infinities and no NaN. The numbers that replace them clamp a mipmap level to the same.
impl Stored for texture::Sampler {
    type As = file::Sampler;

    fn store(&self) -> file::Sampler {
        let finite = |value: f32, nan| if value.is_nan() { nan } else { value.clamp(f32::MIN, f32::MAX) };
        let Self { border, normalized, linear, srgb, seamless, linear_levels, .. } = *self;
        let (modes, level_bias) = (self.modes.store(), finite(self.level_bias, 0.0));
        let level_range = [finite(self.level_range[0], f32::MIN), finite(self.level_range[1], f32::MAX)];
        file::Sampler {
            modes,
            border,
            normalized,
            linear,
            srgb,
            seamless,
            linear_levels,
            level_bias,
            level_range,
        }
    }

    fn load(stored: file::Sampler) -> Self {
        let file::Sampler { border, normalized, linear, srgb, seamless, linear_levels, .. } = stored;
        let (modes, level_bias, level_range) =
            (Stored::load(stored.modes), stored.level_bias, stored.level_range);
        Self { modes, border, normalized, linear, srgb, seamless, linear_levels, level_bias, level_range }
    }
}

impl<T: Stored> Stored for Option<T> {
    type As = Option<T::As>;

    fn store(&self) -> Self::As {
        self.as_ref().map(T::store)
    }

    fn load(stored: Self::As) -> Self {
        stored.map(T::load)
    }
}

impl<T: Stored> Stored for Box<T> {
    type As = Box<T::As>;

    fn store(&self) -> Self::As {
        Box::new(T::store(self))
    }

    fn load(stored: Self::As) -> Self {
        Box::new(T::load(*stored))
    }
}

impl<T: Stored> Stored for Vec<T> {
    type As = Vec<T::As>;

    fn store(&self) -> Self::As {
        self.iter().map(T::store).collect()
    }

    fn load(stored: Self::As) -> Self {
        stored.into_iter().map(T::load).collect()
    }
}

impl<T: Stored, const N: usize> Stored for [T; N] {
    type As = [T::As; N];

    fn store(&self) -> Self::As {
        self.each_ref().map(T::store)
    }

    fn load(stored: Self::As) -> Self {
        stored.map(T::load)
    }
}

/// Refuses a recording that was made on a device that this release lacks.
pub fn can_replay(start: &recording::Start) -> Result<(), recording::Error> {
    let unknown = || recording::Error::Damaged("its device is none that warpstep has".to_owned());
    Architecture::of(start.capability).map(drop).ok_or_else(unknown)
}

/// The device that a recording was made on, given [`can_replay`].
pub fn settings(start: &recording::Start) -> Settings {
    let &recording::Start { capability, devices, memory_bytes, ends_only, .. } = start;
    let architecture = Architecture::at_least(capability);
    Settings { architecture, devices, memory_bytes, ends_only, ..Settings::default() }
}

#[cfg(test)]
mod tests {
    use recording::Entry;

    use super::*;

    #[test]
    fn every_request_of_the_samples_comes_back_from_the_live_protocol() {
        let samples = [
            include_str!("../../../warpstep/tests/recordings/version-1.jsonl"),
            include_str!("../../../warpstep/tests/recordings/version-2.jsonl"),
            include_str!("../../../warpstep/tests/recordings/version-3.jsonl"),
        ];
        let mut count = 0;
        for line in samples.concat().lines() {
            if let Entry::Request { request, .. } = serde_json::from_str(line).unwrap() {
                assert_eq!(store(&load(request.clone())), Some(request));
                count += 1;
            }
        }
        assert!(count > 50, "{count}");
    }

    #[test]
    fn a_sampler_without_limits_can_be_read_again() {
        let level_range = [f32::NAN, f32::INFINITY];
        let sampler = texture::Sampler { level_range, level_bias: f32::NAN, ..texture::Sampler::EXACT };
        let text = serde_json::to_string(&sampler.store()).unwrap();
        let read = texture::Sampler::load(serde_json::from_str(&text).unwrap());
        assert_eq!((read.level_range, read.level_bias), ([f32::MIN, f32::MAX], 0.0));
    }
}
