//! An operand that a copy, an mbarrier or a cluster's instruction can't have.

use engine::{MapFlaw, WrongOperand};

use super::Bug;
use crate::{Kind, Vocabulary};

/// It is in PTX's words for every API, as it is about one instruction.
pub struct BadOperand(pub WrongOperand);

impl Bug for BadOperand {
    fn kind(&self) -> Kind {
        Kind::InvalidOperand
    }

    fn message(&self, _: &Vocabulary) -> String {
        use WrongOperand::*;
        match self.0 {
            SourceSize { size, read } => format!("a copy of {size} bytes is told to read {read}"),
            BulkSize(size) => format!("a bulk copy's size must be a multiple of 16 bytes, not {size}"),
            BoxStart(at) => {
                format!("a box must start a multiple of 16 bytes into the tensor's rows, not {at}")
            }
            NegativeCorner => "a box that is stored can't start at a negative coordinate".into(),
            DistantMbarrier => "a copy's mbarrier must be in the same block as its destination".into(),
            MapSpace => {
                "a tensor map must be in global or constant memory, or be a __grid_constant__ parameter"
                    .into()
            }
            Map(flaw) => format!("this is no valid tensor map: {}", of_map(flaw)),
            MapShape(shapes) => {
                let [own, its] = shapes.map(|(rank, im2col)| {
                    format!("{rank}-dimensional and {}", if im2col { "im2col" } else { "tiled" })
                });
                format!("the copy is {own}, but its tensor map is {its}")
            }
            MapReduction(reduction, element) => {
                format!("there is no {reduction:?} reduction of the tensor map's type, {element:?}")
                    .to_lowercase()
            }
            Rank { rank, or_more, blocks } => {
                let or_more = if or_more { " or more" } else { "" };
                format!(
                    "this address is in the block of rank {rank}{or_more}, but the cluster's size is {blocks}"
                )
            }
            SecondClusterArrival => {
                "the thread arrives at the cluster's barrier again without having waited for it".into()
            }
            MbarrierSpace => "an mbarrier must be in shared memory".into(),
            RemoteMbarrier => "a thread can only signal an mbarrier of another block".into(),
            MbarrierCount { count, most } => {
                format!("an mbarrier's count must be from 1 to {most}, not {count}")
            }
            MbarrierBytes { bytes, most } => {
                format!("an mbarrier can await or have at most {most} bytes, not {bytes}")
            }
            Arrivals { count, pending } => {
                format!("this adds {count} to an mbarrier's arrivals, but its phase lacks only {pending}")
            }
            LastArrival => "this arrival must not complete the mbarrier's phase, but it is the last".into(),
        }
    }
}

fn of_map(flaw: MapFlaw) -> &'static str {
    match flaw {
        MapFlaw::Element => "its element type is unknown",
        MapFlaw::Rank => "its rank is out of range",
        MapFlaw::Layout => "its interleave or swizzle is unknown",
        MapFlaw::Interleave => "its 32-byte interleave needs a 32-byte swizzle",
        MapFlaw::Fill => "it fills integers with NaN",
        MapFlaw::Address => "its address is not aligned to 16 bytes",
        MapFlaw::Stride => "a stride is no multiple of 16 bytes",
        MapFlaw::Box => "its box is empty or too large",
        MapFlaw::Step => "an element stride is not from 1 to 8",
        MapFlaw::Corners => "its corners leave no pixels",
        MapFlaw::UnevenRows => "its box's rows are no multiple of 16 bytes",
        MapFlaw::WideRows => "its box's rows are wider than its swizzle",
    }
}
