//! Vectors of singles in fours, as a tile's lines have them, for the inner loops of matrix products.

use super::{Isa, Row};
use crate::semantics::from_half;

/// A value of an implementing type is proof that the processor has its instructions.
pub trait Quads: Copy {
    const LANES: usize;
    type V: Copy;
    /// Of the row's vectors, the one with this index.
    fn load(self, row: &Row, index: usize) -> Self::V;
    fn store(self, row: &mut Row, index: usize, vector: Self::V);
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// Each four lanes get one of their words, which `PICKS` names four times in two bits.
    fn spread<const PICKS: i32>(self, vector: Self::V) -> Self::V;
    fn repeated(self, quad: &[u32; 4]) -> Self::V;
    /// The lower and the upper half of each word, as singles.
    fn halves(self, row: &Row) -> [Row; 2];
    /// Each eight lanes are a line of a matrix of four by eight. Gives its transpose.
    fn transposed(self, row: &Row) -> Row;
}

/// Work that is compiled for each kind of vector. `run` must be `#[inline(always)]`.
pub trait OnQuads {
    fn run(self, simd: impl Quads);
}

/// Runs the work with the widest vectors that both `isa` and the processor have.
#[inline(always)]
pub fn on_quads(isa: Isa, work: impl OnQuads) {
    match isa {
        // SAFETY: the processor has them.
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 if x86_64::has(isa) => unsafe { x86_64::run(isa, work) },
        _ => super::Vectors::apart(super::Portable, || work.run(super::Portable)),
    }
}

impl Quads for super::Portable {
    const LANES: usize = 8;
    type V = [u32; 8];

    #[inline(always)]
    fn load(self, row: &Row, index: usize) -> Self::V {
        row.0.as_chunks().0[index]
    }

    #[inline(always)]
    fn store(self, row: &mut Row, index: usize, vector: Self::V) {
        row.0.as_chunks_mut().0[index] = vector;
    }

    #[inline(always)]
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        let single = f32::from_bits;
        std::array::from_fn(|lane| single(a[lane]).mul_add(single(b[lane]), single(c[lane])).to_bits())
    }

    #[inline(always)]
    fn spread<const PICKS: i32>(self, vector: Self::V) -> Self::V {
        std::array::from_fn(|lane| vector[lane / 4 * 4 + PICKS as usize % 4])
    }

    #[inline(always)]
    fn repeated(self, quad: &[u32; 4]) -> Self::V {
        std::array::from_fn(|lane| quad[lane % 4])
    }

    #[inline(always)]
    fn halves(self, row: &Row) -> [Row; 2] {
        [0, 16].map(|shift| Row::from_fn(|lane| from_half(row.0[lane] >> shift).to_bits()))
    }

    #[inline(always)]
    fn transposed(self, row: &Row) -> Row {
        Row::from_fn(|lane| row.0[lane % 4 * 8 + lane / 4])
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    use std::sync::LazyLock;

    use super::{Isa, OnQuads, Quads, Row};

    #[derive(Clone, Copy)]
    struct Avx2(());

    #[derive(Clone, Copy)]
    struct Avx512(());

    /// Whether the processor has these instructions, and converts halves.
    #[inline(always)]
    pub fn has(isa: Isa) -> bool {
        static BEST: LazyLock<Isa> =
            LazyLock::new(|| if is_x86_feature_detected!("f16c") { Isa::best() } else { Isa::Portable });
        *BEST as u8 >= isa as u8
    }

    /// # Safety
    /// `has` must hold for these instructions, or for AVX2 if they are not AVX-512.
    #[inline(always)]
    pub unsafe fn run(isa: Isa, work: impl OnQuads) {
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2(work: impl OnQuads) {
            work.run(Avx2(()))
        }
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512dq,avx512bw,avx512vl")]
        fn with_avx512(work: impl OnQuads) {
            work.run(Avx512(()))
        }
        // SAFETY: by this function's contract.
        unsafe { if isa == Isa::Avx512 { with_avx512(work) } else { with_avx2(work) } }
    }

    impl Quads for Avx2 {
        const LANES: usize = 8;
        type V = __m256;

        intrinsics! {
            load(row: &Row, index: usize) -> __m256 = transmute::<[u32; 8], __m256>(row.0.as_chunks().0[index]);
            store(row: &mut Row, index: usize, vector: __m256) -> () =
                row.0.as_chunks_mut().0[index] = transmute::<__m256, [u32; 8]>(vector);
            mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
            repeated(quad: &[u32; 4]) -> __m256 = _mm256_broadcast_ps(&transmute::<[u32; 4], __m128>(*quad));
            halves(row: &Row) -> [Row; 2] = {
                let (mut low, mut high) = (Row::ZERO, Row::ZERO);
                let apart = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
                let apart = _mm256_broadcastsi128_si256(apart);
                for (index, &words) in row.0.as_chunks().0.iter().enumerate() {
                    let parted = _mm256_shuffle_epi8(transmute::<[u32; 8], __m256i>(words), apart);
                    let sorted = _mm256_permute4x64_epi64::<0xd8>(parted);
                    Avx2(()).store(&mut low, index, _mm256_cvtph_ps(_mm256_castsi256_si128(sorted)));
                    Avx2(()).store(&mut high, index, _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted)));
                }
                [low, high]
            };
            transposed(row: &Row) -> Row = {
                let [a, b, c, d] = transmute::<Row, [__m256; 4]>(*row);
                let [a, b, c, d] =
                    [_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), _mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d)];
                let [a, b] = [[_mm256_shuffle_ps::<0x44>(a, c), _mm256_shuffle_ps::<0xee>(a, c)], [_mm256_shuffle_ps::<0x44>(b, d), _mm256_shuffle_ps::<0xee>(b, d)]];
                transmute::<[__m256; 4], Row>([
                    _mm256_permute2f128_ps::<0x20>(a[0], a[1]),
                    _mm256_permute2f128_ps::<0x20>(b[0], b[1]),
                    _mm256_permute2f128_ps::<0x31>(a[0], a[1]),
                    _mm256_permute2f128_ps::<0x31>(b[0], b[1]),
                ])
            };
        }

        #[inline(always)]
        fn spread<const PICKS: i32>(self, vector: __m256) -> __m256 {
            // SAFETY: `self` proves that the instruction is there.
            unsafe { _mm256_permute_ps::<PICKS>(vector) }
        }
    }

    /// For each of a row's vectors, where `Quads::transposed` finds its words.
    const TRANSPOSITION: [[u32; 16]; 2] = [
        [0, 8, 16, 24, 1, 9, 17, 25, 2, 10, 18, 26, 3, 11, 19, 27],
        [4, 12, 20, 28, 5, 13, 21, 29, 6, 14, 22, 30, 7, 15, 23, 31],
    ];

    impl Quads for Avx512 {
        const LANES: usize = 16;
        type V = __m512;

        intrinsics! {
            load(row: &Row, index: usize) -> __m512 = transmute::<[u32; 16], __m512>(row.0.as_chunks().0[index]);
            store(row: &mut Row, index: usize, vector: __m512) -> () =
                row.0.as_chunks_mut().0[index] = transmute::<__m512, [u32; 16]>(vector);
            mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
            repeated(quad: &[u32; 4]) -> __m512 = _mm512_broadcast_f32x4(transmute::<[u32; 4], __m128>(*quad));
            halves(row: &Row) -> [Row; 2] = {
                let [first, second] = transmute::<Row, [__m512i; 2]>(*row);
                transmute::<[__m512; 4], [Row; 2]>([
                    _mm512_cvtph_ps(_mm512_cvtepi32_epi16(first)),
                    _mm512_cvtph_ps(_mm512_cvtepi32_epi16(second)),
                    _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(first))),
                    _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(second))),
                ])
            };
            transposed(row: &Row) -> Row = {
                let [first, second] = transmute::<Row, [__m512i; 2]>(*row);
                let [lower, upper] = transmute::<[[u32; 16]; 2], [__m512i; 2]>(TRANSPOSITION);
                transmute::<[__m512i; 2], Row>([
                    _mm512_permutex2var_epi32(first, lower, second),
                    _mm512_permutex2var_epi32(first, upper, second),
                ])
            };
        }

        #[inline(always)]
        fn spread<const PICKS: i32>(self, vector: __m512) -> __m512 {
            // SAFETY: `self` proves that the instruction is there.
            unsafe { _mm512_permute_ps::<PICKS>(vector) }
        }
    }
}
