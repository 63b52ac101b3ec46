//! Encoding the tensor maps that tensor copies take.

use tensormap::{ALIGNMENT, BYTES, Element, MAX_RANK, TensorMap};

use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, In, Pointer};

/// By `CUtensorMapDataType`. The packed types that follow need compute capability 10.0.
const ELEMENTS: [Element; 13] = {
    use Element::*;
    [U8, U16, U32, S32, U64, S64, F16, F32, F64, Bf16, F32Flushed, Tf32, Tf32Flushed]
};
const LARGEST_EXTENT: u64 = 1 << 31;
const LAST_PROMOTION: u32 = 3;

type Map<'a> = Buffer<'a, [u8; BYTES]>;

/// The first `count` values, then defaults.
fn list<T: Copy + Default, const N: usize>(values: In<T>, count: u32) -> Result<[T; N]> {
    let mut list = [T::default(); N];
    for (index, value) in list.get_mut(..count as usize).ok_or(Error::InvalidValue)?.iter_mut().enumerate() {
        *value = values.at(index)?;
    }
    Ok(list)
}

/// What both modes have. The last four are the interleave, the swizzle, the L2 promotion and the fill.
fn tensor(
    (element, rank, address): (u32, u32, Pointer),
    (extents, strides, steps): (In<u64>, In<u64>, In<u32>),
    [interleave, swizzle, promotion, fill]: [u32; 4],
) -> Result<TensorMap> {
    let extents: [u64; MAX_RANK] = list(extents, rank)?;
    require(rank > 0 && extents[..rank as usize].iter().all(|extent| (1..=LARGEST_EXTENT).contains(extent)))?;
    require(promotion <= LAST_PROMOTION && fill <= 1)?;
    let small = |choice: u32| u8::try_from(choice).map_err(|_| Error::InvalidValue);
    Ok(TensorMap {
        address: address.0,
        rank: rank as usize,
        element: *ELEMENTS.get(element as usize).ok_or(Error::InvalidValue)?,
        interleave: small(interleave)?,
        swizzle: small(swizzle)?,
        fills_nan: fill != 0,
        extents: extents.map(|extent| extent as u32),
        strides: list(strides, rank - 1)?,
        box_extents: [0; MAX_RANK],
        steps: list(steps, rank)?,
        corners: None,
    })
}

fn store(call: Call, place: Map, map: &TensorMap) -> Result {
    if !call.state()?.architecture().has_clusters() {
        return call.unsupported(" on a device below sm_90 (choose one with `--arch sm_90`)");
    }
    require(place.0.as_in().address().is_multiple_of(ALIGNMENT) && map.check().is_ok())?;
    place.0.set(map.to_bytes())
}

api! {
    fn cuTensorMapEncodeTiled(
        call, place: Map, element: u32, rank: u32, address: Pointer, extents: In<u64>, strides: In<u64>,
        box_extents: In<u32>, steps: In<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        let map = tensor((element, rank, address), (extents, strides, steps), [interleave, swizzle, promotion, fill])?;
        store(call, place, &TensorMap { box_extents: list(box_extents, rank)?, ..map })
    }

    fn cuTensorMapEncodeIm2col(
        call, place: Map, element: u32, rank: u32, address: Pointer, extents: In<u64>, strides: In<u64>,
        lower: In<i32>, upper: In<i32>, channels: u32, pixels: u32, steps: In<u32>,
        interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        let map = tensor((element, rank, address), (extents, strides, steps), [interleave, swizzle, promotion, fill])?;
        require(rank >= 3)?;
        // The offsets of one corner share 16 bits.
        let (corners, limit) = ([list(lower, rank - 2)?, list(upper, rank - 2)?], 1 << (16 / (rank - 2) - 1));
        require(corners.as_flattened().iter().all(|offset| (-limit..limit).contains(offset)))?;
        let corners = Some(corners.map(|corner| corner.map(|offset| offset as i16)));
        store(call, place, &TensorMap { box_extents: [channels, pixels, 0, 0, 0], corners, ..map })
    }

    fn cuTensorMapReplaceAddress(call, place: Map, address: Pointer) {
        let map = TensorMap::from_bytes(&place.0.as_in().get()?).map_err(|_| Error::InvalidValue)?;
        store(call, place, &TensorMap { address: address.0, ..map })
    }
}

crate::layouts::layouts! {
    [[u8; BYTES]] == "CUtensorMap" in 12000.. => {}
}
