//! Texture and surface instructions.

use ir::operation::{AtomicOp, Format, Number, Operation};
use ir::texturing::{FetchMode, Formats, Target, Texturing};
use ir::{Access, Kind, Scope, Service, Slot, Slots, Space, Transfer};
use ptx::{Operand, Type};
use texture::{Boundary, Geometry, Query};

use super::emit::Lowering;
use super::opcode::{Opcode, is_signed, wrong_type};
use super::operands::elements;
use super::refusal::{Lowered, exactly, refuse};

const GEOMETRIES: &[(&str, Geometry)] = &[
    ("1d", Geometry::plain(1)),
    ("2d", Geometry::plain(2)),
    ("3d", Geometry::plain(3)),
    ("a1d", Geometry { layered: true, ..Geometry::plain(1) }),
    ("a2d", Geometry { layered: true, ..Geometry::plain(2) }),
    ("cube", Geometry { cube: true, ..Geometry::plain(2) }),
    ("acube", Geometry { dimensions: 2, layered: true, cube: true }),
];
const SURFACE_GEOMETRIES: &[(&str, Geometry)] = GEOMETRIES.split_at(5).0;
const BOUNDARIES: &[(&str, Boundary)] =
    &[("trap", Boundary::Trap), ("clamp", Boundary::Clamp), ("zero", Boundary::Zero)];
const QUERIES: &[(&str, Query)] = &[
    ("width", Query::Size(0)),
    ("height", Query::Size(1)),
    ("depth", Query::Size(2)),
    ("array_size", Query::Layers),
    ("channel_data_type", Query::ChannelType),
    ("channel_order", Query::ChannelOrder),
    ("memory_layout", Query::HasLinearLayout),
    ("num_mipmap_levels", Query::Levels),
    ("num_samples", Query::Samples),
    ("normalized_coords", Query::IsNormalized),
    ("filter_mode", Query::IsFiltered),
    ("addr_mode_0", Query::AddressMode(0)),
    ("addr_mode_1", Query::AddressMode(1)),
    ("addr_mode_2", Query::AddressMode(2)),
];

/// A cube is looked up by a direction.
fn coordinate_count(geometry: Geometry) -> usize {
    if geometry.cube { 3 } else { geometry.dimensions.into() }
}

/// The first elements of a vector. Any after them are padding, which may well be unset.
fn leading(operand: &Operand, count: usize) -> Lowered<Vec<Operand>> {
    match operand {
        Operand::Vector(parts) if parts.len() >= count => Ok(parts[..count].to_vec()),
        _ => elements(operand, count),
    }
}

/// The object, the layer and three coordinates.
struct Site {
    handle: Slots,
    layer: Slot,
    position: Slots,
}

/// As three words.
fn triple(lowering: &mut Lowering, parts: &[Operand], ty: Type) -> Lowered<Slots> {
    let mut words = lowering.packed(parts, ty)?;
    words.resize(3, lowering.constant(0));
    Ok(words)
}

fn site(lowering: &mut Lowering, operand: &Operand, geometry: Geometry, ty: Type) -> Lowered<Site> {
    let (handle, coordinates) = match operand {
        Operand::Coordinates(parts) if parts.len() == 2 => (&parts[0], &parts[1]),
        Operand::Coordinates(_) => return Err(refuse("separate samplers are not supported")),
        _ => return Err(refuse("it needs an object and coordinates in brackets")),
    };
    let layers = usize::from(geometry.layered);
    let parts = leading(coordinates, layers + coordinate_count(geometry))?;
    Ok(Site {
        handle: lowering.source(handle, Type::U64)?,
        layer: if geometry.layered {
            lowering.source(&parts[0], Type::U32)?[0]
        } else {
            lowering.constant(0)
        },
        position: triple(lowering, &parts[layers..], ty)?,
    })
}

fn texturing(lowering: &mut Lowering, operation: Texturing, count: usize, ins: &[Slot]) -> Slots {
    lowering.results(Kind::Service(Service::Texture(operation)), count, ins)
}

/// `tex` and `tld4`.
pub(super) fn fetch(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    if op.has("2dms") || op.has("a2dms") {
        return Err(refuse("multi-sample textures are not supported"));
    }
    let mode = if op.name == "tld4" {
        FetchMode::Gather { channel: op.require(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])? }
    } else {
        let modes = [("base", FetchMode::Base), ("level", FetchMode::Level), ("grad", FetchMode::Gradients)];
        op.choose(&modes).unwrap_or(FetchMode::Base)
    };
    let (geometry, count) = (op.require(GEOMETRIES)?, op.require(&[("v4", 4), ("v2", 2)])?);
    let (result, coordinate) = (op.ty()?, op.ty()?);
    let is_known =
        matches!((result, count), (Type::U32 | Type::S32 | Type::F32 | Type::F16, 4) | (Type::F16x2, 2));
    if !is_known || !matches!(coordinate, Type::S32 | Type::F32) {
        return Err(wrong_type());
    }
    let too_few = || refuse("it has too few operands");
    let ([d, a], rest) = operands.split_first_chunk().ok_or_else(too_few)?;
    let Site { handle, layer, position } = site(lowering, a, geometry, coordinate)?;
    let (mut rest, mut detail) = (rest.iter(), Slots::new());
    match mode {
        FetchMode::Level => detail = lowering.source(rest.next().ok_or_else(too_few)?, coordinate)?,
        FetchMode::Gradients => {
            for _ in 0..2 {
                let parts = leading(rest.next().ok_or_else(too_few)?, coordinate_count(geometry))?;
                detail.extend(triple(lowering, &parts, Type::F32)?);
            }
        }
        FetchMode::Base | FetchMode::Gather { .. } => {}
    }
    let offset = match rest.as_slice() {
        [] => Vec::new(),
        [offset @ Operand::Vector(_)] if !geometry.cube => leading(offset, geometry.dimensions.into())?,
        _ => return Err(refuse("depth comparison is not supported")),
    };
    let ins = [&handle[..], &[layer], &position, &triple(lowering, &offset, Type::S32)?, &detail].concat();
    let mut words =
        texturing(lowering, Texturing::Fetch { geometry, whole: coordinate == Type::S32, mode }, 4, &ins);
    if matches!(result, Type::F16 | Type::F16x2) {
        let (to, from) = (Number::Float(Format::Half), Number::Float(Format::Single));
        let narrow = Operation::Convert { to, from, modes: op.modes() };
        words = words.iter().map(|&word| lowering.word(narrow, &[word])).collect();
    }
    if result == Type::F16x2 {
        words = words.chunks(2).map(|pair| lowering.insert(pair[0], pair[1], 16, 16)).collect();
    }
    let d = match d {
        Operand::Pair(pair) => {
            // No array is sparse, so every texel is resident.
            let (resident, always) = (lowering.target(&pair[1], Type::Pred)?, lowering.constant(u32::MAX));
            lowering.copy(&resident, &[always]);
            &pair[0]
        }
        _ => d,
    };
    for (d, word) in elements(d, count)?.iter().zip(words) {
        let target = lowering.target(d, result)?;
        lowering.copy(&target, &[word]);
    }
    Ok(())
}

/// `txq` and `suq`.
pub(super) fn texture_query(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    let (d, a, level) = match (op.take("level"), operands) {
        (false, [d, a]) => (d, a, lowering.constant(0)),
        (true, [d, a, level]) => (d, a, lowering.source(level, Type::U32)?[0]),
        _ => return Err(refuse("it has the wrong number of operands")),
    };
    let (query, ty) = (op.require(QUERIES)?, op.require(&[("b32", Type::B32)])?);
    let Operand::Address { base: Some(name), offset: 0 } = a else {
        return Err(refuse("it needs an object in brackets"));
    };
    let mut ins = lowering.source(&Operand::Name(name.clone()), Type::U64)?;
    ins.push(level);
    let value = texturing(lowering, Texturing::Query { query, surface: op.name == "suq" }, 1, &ins);
    lowering.assign(d, ty, &value)
}

/// `suld`, `sust` and `sured`.
pub(super) fn surface(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["ca", "cg", "cs", "cv", "wb", "wt"]);
    let (scaled, geometry) = (op.require(&[("b", false), ("p", true)])?, op.require(SURFACE_GEOMETRIES)?);
    let (boundary, count) = (op.require(BOUNDARIES)?, op.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1));
    let ty = op.ty()?;
    if ty == Type::Pred || ty.size() as usize * count > 16 {
        return Err(wrong_type());
    }
    let (access, [a, data]) = match (op.name, exactly::<2>(operands)?) {
        ("suld", [d, a]) => (Access::Read, [a, d]),
        ("sust", [a, data]) => (Access::Write, [a, data]),
        (_, [a, data]) => (Access::Atomic, [a, data]),
    };
    let (site, data) = (site(lowering, a, geometry, Type::S32)?, elements(data, count)?);
    let size = ty.size() as u8 * count as u8;
    let target = Target { access, size, scaled, boundary, formats: Formats::All };
    match (access, scaled) {
        (Access::Read, false) => surface_load(lowering, (&site, geometry), target, &data, ty)?,
        (Access::Write, false) => {
            let (words, (transfer, address)) =
                (lowering.packed(&data, ty)?, locate(lowering, (&site, geometry), target));
            lowering.emit(Kind::Store(transfer), &[], &[address, words].concat());
        }
        (Access::Write, true) if ty == Type::B32 => {
            let mut words = lowering.packed(&data, ty)?;
            words.resize(4, lowering.constant(0));
            let texel = texturing(lowering, Texturing::Encode, 4, &[site.handle.clone(), words].concat());
            for size in [1, 2, 4, 8, 16] {
                let target = Target { size, formats: Formats::OfThisSize, ..target };
                let (transfer, address) = locate(lowering, (&site, geometry), target);
                lowering.emit(
                    Kind::Store(transfer),
                    &[],
                    &[&address[..], &texel[..size.div_ceil(4).into()]].concat(),
                );
            }
        }
        (Access::Atomic, _) if count == 1 && size >= 4 => {
            let words = lowering.packed(&data, ty)?;
            for (formats, update) in reductions(op, ty)? {
                let (transfer, address) = locate(lowering, (&site, geometry), Target { formats, ..target });
                lowering.emit(Kind::Atomic(transfer, update), &[], &[address, words.clone()].concat());
            }
        }
        _ => return Err(wrong_type()),
    }
    Ok(())
}

fn locate(lowering: &mut Lowering, (site, geometry): (&Site, Geometry), target: Target) -> (Transfer, Slots) {
    let slice = if geometry.layered { site.layer } else { site.position[2] };
    let ins = [&site.handle[..], &site.position[..2], &[slice]].concat();
    let strong = target.access == Access::Atomic;
    let scope = if strong { Scope::Device } else { Scope::Thread };
    let transfer = Transfer { strong, scope, ..Transfer::weak(Space::Global, target.size) };
    (transfer, texturing(lowering, Texturing::Locate(target), 2, &ins))
}

fn surface_load(
    lowering: &mut Lowering,
    site: (&Site, Geometry),
    target: Target,
    d: &[Operand],
    ty: Type,
) -> Lowered {
    let (transfer, address) = locate(lowering, site, target);
    let data = lowering.results(Kind::Load(transfer), target.size.div_ceil(4).into(), &address);
    for (index, d) in d.iter().enumerate() {
        let part = lowering.unpacked(&data, index, ty.size() as usize);
        let [register, value] = lowering.widened(d, ty, &part, true)?;
        lowering.copy(&register, &value);
    }
    Ok(())
}

/// Where the type is only a size, the surface's format tells whether `min` and `max` are signed.
fn reductions(op: &mut Opcode, ty: Type) -> Lowered<Vec<(Formats, AtomicOp)>> {
    if let Some(update) = op.choose(&[("add", AtomicOp::Add), ("and", AtomicOp::And), ("or", AtomicOp::Or)]) {
        return Ok(vec![(Formats::All, update)]);
    }
    let is_max = op.require(&[("min", false), ("max", true)])?;
    let update = |signed| if is_max { AtomicOp::Max { signed } } else { AtomicOp::Min { signed } };
    Ok(match ty {
        Type::B32 | Type::B64 => [false, true].map(|signed| (Formats::Signed(signed), update(signed))).into(),
        _ => vec![(Formats::All, update(is_signed(ty)))],
    })
}
