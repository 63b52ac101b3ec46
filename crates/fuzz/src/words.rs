//! A mutation that leaves text well formed, so that it gets past the parser.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

const NUMBERS: &str = "0 1 2 3 4 7 8 15 16 31 32 33 63 64 65 127 128 255 256 1024 65535 65536 1048576 \
    268435456 2147483647 2147483648 4294967295 4294967296 1099511627776 9223372036854775807 \
    9223372036854775808 18446744073709551615 -1 -2147483648 1.5 1e308 0f7FC00000";
const MODIFIERS: &str = ".pred .b8 .b16 .b32 .b64 .b128 .u8 .u16 .u32 .u64 .s8 .s16 .s32 .s64 .f16 .f16x2 \
    .bf16 .bf16x2 .tf32 .f32 .f64 .e4m3x2 .v2 .v4 .v8 .reg .param .local .shared .const .global .texref \
    .shared::cluster .extern .func .entry .wide .hi .lo .cc .sat .ftz .rn .rzi .volatile .acquire .release \
    .cta .gpu .1d .2d .3d .a2d .cube .x1 .x4 .trans .row .col .sync .aligned";

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_%$".contains(byte)
}

/// Replaces a number by an extreme one, a PTX modifier by another, or a name by another from the text.
pub fn swap_word(text: &[u8], seed: u32) -> Option<Vec<u8>> {
    let below = |limit: usize, draw: u8| {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, draw)) as usize % limit.max(1)
    };
    let word_from = |at: usize| {
        let inside = at + text[at..].iter().position(is_letter)?;
        let before = text[..inside].iter().rev().take_while(|byte| is_letter(byte)).count();
        Some(inside - before..inside + text[inside..].iter().take_while(|byte| is_letter(byte)).count())
    };
    let one_of = |words: &'static str| words.split(' ').nth(below(words.split(' ').count(), 0));
    let mut old = word_from(below(text.len(), 1))?;
    let new = if text[..old.start].ends_with(b".") && below(8, 2) > 0 {
        let added = one_of(MODIFIERS)?;
        old = old.start - 1..if below(4, 3) == 0 { old.start - 1 } else { old.end };
        added.as_bytes()
    } else if text[old.start].is_ascii_digit() || below(4, 2) == 0 {
        one_of(NUMBERS)?.as_bytes()
    } else {
        &text[word_from(below(text.len(), 3))?]
    };
    Some([&text[..old.start], new, &text[old.end..]].concat())
}
