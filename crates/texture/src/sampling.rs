//! Address modes, filtering and mipmaps (CUDA Programming Guide, "Texture Fetching").

use serde::{Deserialize, Serialize};

use crate::{Geometry, Level, Texture, cube};

/// A weight has 8 fractional bits.
const STEPS: i64 = 256;
/// A coordinate this large has no fractional bits left, and can't overflow when it is counted in steps.
const FARTHEST: f64 = (1u64 << 50) as f64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressMode {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl AddressMode {
    /// `None` is the border.
    #[inline]
    fn apply(self, index: i64, count: u32) -> Option<u64> {
        let count = i64::from(count);
        let inside = match self {
            _ if (0..count).contains(&index) => index,
            AddressMode::Border => return None,
            AddressMode::Clamp => index.clamp(0, count - 1),
            AddressMode::Wrap => index.rem_euclid(count),
            AddressMode::Mirror => index.rem_euclid(2 * count).min((-1 - index).rem_euclid(2 * count)),
        };
        Some(inside.cast_unsigned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    pub modes: [AddressMode; 3],
    /// The words that a texel of the border reads as.
    pub border: [u32; 4],
    pub normalized: bool,
    pub linear: bool,
    pub srgb: bool,
    /// Whether a cubemap's filter reaches into the next face.
    pub seamless: bool,
    pub linear_levels: bool,
    pub level_bias: f32,
    pub level_range: [f32; 2],
}

impl Sampler {
    /// Takes texels as they are, and zeros outside them.
    pub const EXACT: Sampler = Sampler {
        modes: [AddressMode::Border; 3],
        border: [0; 4],
        normalized: false,
        linear: false,
        srgb: false,
        seamless: false,
        linear_levels: false,
        level_bias: 0.0,
        level_range: [0.0; 2],
    };
}

#[derive(Debug, Clone, Copy)]
pub enum Position {
    /// Names a texel, which is never filtered.
    Whole([i32; 3]),
    Real([f32; 3]),
}

/// How a fetch chooses its mipmap level.
#[derive(Debug, Clone, Copy)]
pub enum Detail {
    Base,
    Level(f32),
    Gradients([[f32; 3]; 2]),
}

#[derive(Debug, Clone, Copy)]
pub struct Fetch {
    /// What the instruction takes the texture for.
    pub geometry: Geometry,
    pub layer: u32,
    pub position: Position,
    pub offset: [i32; 3],
    pub detail: Detail,
}

/// A fetch from one texture, with a cubemap's face chosen.
struct Lookup<'t> {
    texture: &'t Texture,
    sampler: &'t Sampler,
    fetch: &'t Fetch,
    /// How many coordinates both the instruction and the texture have.
    axes: usize,
    place: [f64; 3],
    is_normalized: bool,
    /// The layer, or the first face of its cube.
    slice: u64,
    face: usize,
}

impl<'t> Lookup<'t> {
    #[inline]
    fn new(texture: &'t Texture, fetch: &'t Fetch) -> Lookup<'t> {
        let sampler = texture.sampler.as_ref().unwrap_or(&Sampler::EXACT);
        let (place, is_normalized) = match fetch.position {
            Position::Whole(indices) => (indices.map(|index| f64::from(index) + 0.5), false),
            Position::Real(place) => (place.map(f64::from), sampler.normalized),
        };
        let is_cube = fetch.geometry.cube && texture.geometry.cube;
        let (face, place) = if is_cube { cube::project(place) } else { (0, place) };
        let faces = if is_cube { 6 } else { 1 };
        Lookup {
            texture,
            sampler,
            fetch,
            axes: fetch.geometry.dimensions.min(texture.geometry.dimensions).into(),
            place,
            is_normalized: is_normalized || is_cube,
            slice: (fetch.layer.min(texture.layers() / faces - 1) * faces).into(),
            face,
        }
    }

    #[inline]
    fn is_cube(&self) -> bool {
        self.fetch.geometry.cube && self.texture.geometry.cube
    }

    #[inline]
    fn scale(&self, level: &Level, axis: usize) -> f64 {
        if self.is_normalized { level.size[axis].into() } else { 1.0 }
    }

    /// The level of detail, in steps.
    #[inline]
    fn detail(&self) -> i64 {
        let detail = match (self.fetch.detail, self.fetch.position) {
            (Detail::Base, _) => return 0,
            (Detail::Level(level), _) => f64::from(level),
            (Detail::Gradients(gradients), position) => {
                let [x, y] = gradients.map(|gradient| {
                    let mut gradient = gradient.map(f64::from);
                    if let (Position::Real(direction), true) = (position, self.is_cube()) {
                        gradient = cube::gradient(self.face, direction.map(f64::from), gradient);
                    }
                    let texels = |axis: usize| gradient[axis] * self.scale(&self.texture.levels[0], axis);
                    (0..self.axes).map(|axis| texels(axis).powi(2)).sum::<f64>()
                });
                x.max(y).log2() / 2.0
            }
        };
        let [least, most] = self.sampler.level_range.map(f64::from);
        let detail = (detail + f64::from(self.sampler.level_bias)).max(least).min(most);
        (detail.clamp(0.0, (self.texture.levels.len() - 1) as f64) * STEPS as f64).round() as i64
    }

    /// For each axis the first texel's index, and the weight of the next in steps.
    #[inline]
    fn footprint(&self, level: &Level, linear: bool) -> [(i64, i64); 3] {
        std::array::from_fn(|axis| {
            if axis >= self.axes {
                return (0, 0);
            }
            let at = self.place[axis] * self.scale(level, axis);
            let at = if at.is_nan() { 0.0 } else { at.clamp(-FARTHEST, FARTHEST) };
            let offset = i64::from(self.fetch.offset[axis]);
            if linear {
                let steps = floor((at - 0.5) * STEPS as f64 + 0.5);
                (steps.div_euclid(STEPS) + offset, steps.rem_euclid(STEPS))
            } else if self.is_cube() {
                // A direction through an edge gives exactly 1, which is still on this face.
                (floor(at).min(i64::from(level.size[axis]) - 1), 0)
            } else {
                (floor(at) + offset, 0)
            }
        })
    }

    /// Whether this is the fourth texel at a corner of a seamless cube, where only three meet.
    #[inline]
    fn is_missing(&self, level: &Level, [column, row, _]: [i64; 3]) -> bool {
        self.sampler.seamless && self.is_cube() && is_outside(level, column) && is_outside(level, row)
    }

    fn texel(&self, level: &Level, mut at: [i64; 3], read: impl FnOnce(u64) -> u128) -> [u32; 4] {
        let (format, mut modes, mut face) = (self.texture.format, self.sampler.modes, self.face as i64);
        if self.sampler.seamless && self.is_cube() {
            modes = [AddressMode::Clamp; 3];
            if is_outside(level, at[0]) != is_outside(level, at[1]) {
                [at[0], at[1], face] = cube::across_edge([at[0], at[1], face], level.size[0]);
            }
        }
        match [0, 1, 2].map(|axis| modes[axis].apply(at[axis], level.size[axis])) {
            [Some(column), Some(row), Some(plane)] => {
                let slice = plane + self.slice + face.cast_unsigned();
                let address = level.address_of(column * u64::from(format.bytes()), row, slice);
                format.decode(read(address), self.sampler.srgb)
            }
            _ => format.complete(|channel| self.sampler.border[channel]),
        }
    }

    /// A texel whose weight is zero is not read, so it may be unset, or another thread's to write.
    fn filtered(&self, level: usize, read: &mut impl FnMut(u64) -> u128) -> [u32; 4] {
        let level = &self.texture.levels[level];
        let linear = self.sampler.linear && matches!(self.fetch.position, Position::Real(_));
        let footprint = self.footprint(level, linear);
        let first = footprint.map(|(index, _)| index);
        if footprint.iter().all(|&(_, weight)| weight == 0) {
            return self.texel(level, first, read);
        }
        let (mut corners, mut share) = ([(first, 0.0); 8], 0.0);
        let corners = &mut corners[..1 << self.axes];
        for (corner, (at, weight)) in corners.iter_mut().enumerate() {
            let mut steps = 1;
            for (axis, &(_, next)) in footprint.iter().enumerate() {
                let is_next = corner >> axis & 1 == 1;
                at[axis] += i64::from(is_next);
                steps *= if is_next { next } else { STEPS - next };
            }
            *weight = steps as f64 / (STEPS * STEPS * STEPS) as f64;
            if self.is_missing(level, *at) {
                share = *weight / 3.0;
            }
        }
        let mut blend = Blend::default();
        for &mut (at, weight) in corners {
            if weight + share > 0.0 && !self.is_missing(level, at) {
                blend.add(self.texel(level, at, &mut *read), weight + share);
            }
        }
        blend.words()
    }
}

/// `f64::floor` is a call into the C library on the baseline x86-64.
#[inline]
fn floor(value: f64) -> i64 {
    let whole = value as i64;
    whole - i64::from(whole as f64 > value)
}

#[inline]
fn is_outside(face: &Level, index: i64) -> bool {
    !(0..i64::from(face.size[0])).contains(&index)
}

/// A weighted sum of texels of floats.
#[derive(Default)]
struct Blend([f64; 4]);

impl Blend {
    #[inline]
    fn add(&mut self, texel: [u32; 4], weight: f64) {
        for (sum, word) in self.0.iter_mut().zip(texel) {
            *sum += weight * f64::from(f32::from_bits(word));
        }
    }

    #[inline]
    fn words(self) -> [u32; 4] {
        self.0.map(|sum| (sum as f32).to_bits())
    }
}

impl Texture {
    /// Each face of a cube counts.
    #[inline]
    pub(crate) fn layers(&self) -> u32 {
        if self.geometry.dimensions == 3 { 1 } else { self.levels[0].size[2] }
    }

    /// `read` gives the texel at an address.
    pub fn sample(&self, fetch: &Fetch, mut read: impl FnMut(u64) -> u128) -> [u32; 4] {
        let lookup = Lookup::new(self, fetch);
        let detail = lookup.detail();
        let (level, weight) = ((detail / STEPS) as usize, detail % STEPS);
        if weight == 0 || !lookup.sampler.linear_levels {
            return lookup.filtered(level + usize::from(weight >= STEPS / 2), &mut read);
        }
        let mut blend = Blend::default();
        for (level, weight) in [(level, STEPS - weight), (level + 1, weight)] {
            blend.add(lookup.filtered(level, &mut read), weight as f64 / STEPS as f64);
        }
        blend.words()
    }

    /// One channel of the four texels that a linear filter would blend. `read` is told which of them it reads.
    pub fn gather(
        &self,
        fetch: &Fetch,
        channel: usize,
        mut read: impl FnMut(usize, u64) -> u128,
    ) -> [u32; 4] {
        const CORNERS: [[i64; 2]; 4] = [[0, 1], [1, 1], [1, 0], [0, 0]];
        let (lookup, level) = (Lookup::new(self, fetch), &self.levels[0]);
        let [(column, _), (row, _), _] = lookup.footprint(level, true);
        std::array::from_fn(|corner| {
            let at = [column + CORNERS[corner][0], row + CORNERS[corner][1], 0];
            lookup.texel(level, at, |address| read(corner, address))[channel]
        })
    }
}
