//! NCCL's types and reductions. Ranks are combined in their order, and each step is rounded to the type.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use Reduction::*;
use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::NCCL;
use super::communicators::{COMMUNICATORS, Communicator};
use crate::arrays::Array;
use crate::call::api;
use crate::device::Device;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out};
use crate::handles::locked;
use crate::numbers::DataType::{self, *};
use crate::runtime;

/// `ncclDataType_t`
const KINDS: [(DataType, &str); 12] = [
    (I8, "ncclInt8"),
    (U8, "ncclUint8"),
    (I32, "ncclInt32"),
    (U32, "ncclUint32"),
    (I64, "ncclInt64"),
    (U64, "ncclUint64"),
    (F16, "ncclFloat16"),
    (F32, "ncclFloat32"),
    (F64, "ncclFloat64"),
    (BF16, "ncclBfloat16"),
    (E4M3, "ncclFloat8e4m3"),
    (E5M2, "ncclFloat8e5m2"),
];
/// Floats are widened so many bytes at a time.
const PORTION: usize = 1 << 13;

pub fn kind_of(datatype: u32) -> Result<(DataType, &'static str)> {
    KINDS
        .get(datatype as usize)
        .copied()
        .ok_or_else(|| Error::Invalid("datatype is no ncclDataType_t".to_owned()))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reduction {
    Sum,
    Prod,
    Max,
    Min,
    Avg,
    PreMulSum,
}

/// `ncclRedOp_t`
const BUILT_IN: [Reduction; 5] = [Sum, Prod, Max, Min, Avg];

/// What a rank multiplies its own elements by.
#[derive(Clone)]
pub enum Factor {
    Host(DataType, Vec<u8>),
    Device(Array),
}

impl Factor {
    fn kind(&self) -> DataType {
        match self {
            Factor::Host(kind, _) | Factor::Device(Array { kind, .. }) => *kind,
        }
    }

    pub fn scale(&self, device: &Device, bytes: &mut [u8]) -> Result {
        let factor = match self {
            Factor::Host(_, factor) => factor.clone(),
            Factor::Device(array) => device.read(array)?,
        };
        let factors = factor.repeat(PORTION / factor.len());
        bytes.chunks_mut(PORTION).for_each(|portion| Prod.combine(self.kind(), portion, &factors));
        Ok(())
    }
}

fn each<T: Pod>(totals: &mut [u8], others: &[u8], combine: impl Fn(T, T) -> T) {
    for (total, other) in totals.chunks_exact_mut(size_of::<T>()).zip(others.chunks_exact(size_of::<T>())) {
        total.copy_from_slice(bytes_of(&combine(pod_read_unaligned(total), pod_read_unaligned(other))));
    }
}

/// Evaluates `$body` with `$integer` as the type, or `$otherwise` if it is a float.
macro_rules! with_integer {
    ($kind:expr, $integer:ident => $body:expr, $otherwise:expr) => {
        with_integer!(@arms $kind, $integer, $body, $otherwise, I8 i8 U8 u8 I32 i32 U32 u32 I64 i64 U64 u64)
    };
    (@arms $kind:expr, $integer:ident, $body:expr, $otherwise:expr, $($name:ident $type:ident)*) => {
        match $kind {
            $($name => {
                type $integer = $type;
                $body
            })*
            _ => $otherwise,
        }
    };
}

impl Reduction {
    /// Floats are scaled before they are averaged, so that a narrow type doesn't overflow.
    pub fn of(op: u32, kind: DataType, communicator: &Communicator) -> Result<(Reduction, Option<Factor>)> {
        if let Some(&reduction) = BUILT_IN.get(op as usize) {
            let is_scaled = reduction == Avg && ![I8, U8, I32, U32, I64, U64].contains(&kind);
            return Ok((
                reduction,
                is_scaled
                    .then(|| Factor::Host(kind, kind.encode(&[1.0 / communicator.clique.size() as f64]))),
            ));
        }
        let factor = locked(&communicator.factors).get(&op).cloned();
        require(factor.is_some(), "op is no reduction of this communicator")?;
        require(factor.iter().all(|factor| factor.kind() == kind), "op was made for another datatype")?;
        Ok((PreMulSum, factor))
    }

    fn combine(self, kind: DataType, totals: &mut [u8], others: &[u8]) {
        let floats = |totals: &mut [u8]| {
            for (totals, others) in totals.chunks_mut(PORTION).zip(others.chunks(PORTION)) {
                let mut values = kind.decode::<f64>(totals);
                for (total, other) in values.iter_mut().zip(kind.decode::<f64>(others)) {
                    *total = match self {
                        Prod => *total * other,
                        Max => total.max(other),
                        Min => total.min(other),
                        Sum | Avg | PreMulSum => *total + other,
                    };
                }
                totals.copy_from_slice(&kind.encode(&values));
            }
        };
        with_integer!(kind, Integer => each(totals, others, |total: Integer, other| match self {
            Prod => total.wrapping_mul(other),
            Max => total.max(other),
            Min => total.min(other),
            Sum | Avg | PreMulSum => total.wrapping_add(other),
        }), floats(totals))
    }

    /// There is a part for each rank.
    pub fn apply(self, kind: DataType, parts: &[&[u8]]) -> Vec<u8> {
        let mut totals = parts[0].to_vec();
        parts[1..].iter().for_each(|part| self.combine(kind, &mut totals, part));
        if self == Avg {
            with_integer!(kind, Integer => {
                each(&mut totals, parts[0], |total: Integer, _| total / parts.len() as Integer)
            }, ());
        }
        totals
    }
}

api! { NCCL:
    fn ncclRedOpCreatePreMulSum(
        _, op: Out<u32>, scalar: In<u8>, datatype: u32, residence: u32, comm: Handle,
    ) {
        const ON_DEVICE: u32 = 0;
        static NEXT: AtomicU32 = AtomicU32::new(BUILT_IN.len() as u32);
        let (communicator, (kind, _)) = (COMMUNICATORS.get(comm)?, kind_of(datatype)?);
        let factor = if residence == ON_DEVICE {
            Factor::Device(Array::new(c"scalar", scalar.on_device(), kind))
        } else {
            require(
                !runtime::is_device_only(scalar.on_device()),
                "scalar is in device memory, and residence is the host",
            )?;
            Factor::Host(kind, scalar.to_vec(kind.size())?)
        };
        let new = NEXT.fetch_add(1, Relaxed);
        locked(&communicator.factors).insert(new, factor);
        op.set(new)
    }

    fn ncclRedOpDestroy(_, op: u32, comm: Handle) {
        let factor = locked(&COMMUNICATORS.get(comm)?.factors).remove(&op);
        require(factor.is_some(), "op is none that ncclRedOpCreatePreMulSum made for this communicator")
    }
}
