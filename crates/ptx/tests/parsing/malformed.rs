//! Bad PTX gets an error with its line, and never a panic, a hang or a huge allocation.

use crate::{HANDWRITTEN, after_header, parse_all};

#[test]
fn errors_say_what_and_where() {
    let cases = [
        (".func f {\n mov.u32 %r1, 1\n ret;\n}", 6, "expected `,` or `;`, found `ret`"),
        (".func f {\n ld.u32 %r1 [%rd1];\n}", 5, "expected `,` or `;` after `%r1`"),
        (".func f {\n ret;\n", 4, "the body of `f` has no closing `}`"),
        (".func f {\n\n /* ret; }", 6, "comment has no closing"),
        (".func f {\n .pragma \"x;\n}", 5, "string has no closing"),
        (".func f {\n \x1b[2J }", 5, "found `\\x1b`"),
        (".func f { ret; }\n.func f { ret; }", 5, "`f` is already defined on line 4"),
        (".global .u32 a;\n.global .u32 a;", 5, "`a` is already defined on line 4"),
        (".global .u33 a;", 4, "`.u33` does not belong"),
        (".global a;", 4, "expected a type"),
        (".global .align 3 .u32 a;", 4, "not a power of two"),
        (".global .u32 a[2] = {1, 2, 3};", 4, "more elements"),
        (".global .u32 a[-1];", 4, "too large"),
        (".global .u32 a = 1 / (2 - 2);", 4, "division by zero"),
        (".global .u32 a = 1.5 << 1;", 4, "only integers"),
        (".global .u32 a = 089;", 4, "`089` is not a valid"),
        (".global .u64 a = 18446744073709551616;", 4, "not a valid 64-bit number"),
        (".global .u8 a = 0xF0(a);", 4, "mask"),
        (".shared .u32 a = 1;", 4, "initialiser"),
        (".entry k(.global .u32 a) {}", 4, "`.param` or `.reg`"),
        ("\n#include <x>", 5, "preprocessor"),
        (".version 8.0", 4, "a second `.version`"),
        (".section .debug_info {\n.b32 $code }", 5, "needs `.b64`"),
    ];
    for (text, line, message) in cases {
        let error = after_header(text).unwrap_err();
        assert!(error.line == line && error.message.contains(message), "{text:?}: {error}");
    }
    assert!(parse_all("").unwrap_err().to_string().starts_with("test.ptx:1: expected `.version`"));
}

#[test]
fn deep_nesting_is_refused() {
    let cases = [
        (".global .u32 a = ", "(", ";"),
        (".global .u32 a = ", "-", "1;"),
        (".global .u32 a = ", "(.s64)", "1;"),
        (".global .u32 a = ", "1?1:", "1;"),
        (".global .u32 a = ", "1||1&&1|1^1&1==1<1<<1+1*(", ";"),
        (".global .u32 a = ", "{", ";"),
        (".func f { mov.b32 a, ", "[a,", "; }"),
        (".func f { call ", "(", "; }"),
    ];
    let deep = cases.map(|(before, level, after)| format!("{before}{}{after}", level.repeat(100_000)));
    let scopes = format!(".func f {}{}", "{".repeat(100_000), "}".repeat(100_000));
    // An eighth of a thread's usual stack.
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let errors = small_stack
        .spawn(move || deep.iter().chain([&scopes]).map(|text| after_header(text).unwrap_err()).collect());
    let errors: Vec<_> = errors.unwrap().join().unwrap();
    errors.iter().for_each(|error| assert!(error.message.contains("nested deeper"), "{error}"));
}

#[test]
fn small_text_cannot_ask_for_a_huge_tree() {
    for text in [
        ".global .u8 a[2][1000000000000] = {{1}, {2}};",
        ".func f { t: .branchtargets L<4000000000>; }",
        ".global .u8 a<4000000000>;",
    ] {
        assert!(after_header(text).unwrap_err().message.contains("limit of 64 MiB"), "{text}");
    }
}

#[test]
fn truncations_and_mutations_give_a_tree_or_an_error_inside_the_text() {
    let original = HANDWRITTEN.as_bytes();
    let mut state = 0x9E37_79B9_7F4A_7C15_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    let truncations = (0..original.len()).map(|length| original[..length].to_vec());
    let mutations = (0..20_000).map(|_| {
        let mut text = original.to_vec();
        for _ in 0..=below(3) {
            let (at, from) = (below(text.len() - 8), below(original.len() - 8));
            let replacement = match below(4) {
                0 => vec![below(256) as u8],
                1 => b"18446744073709551615".to_vec(),
                _ => original[from..from + below(8)].to_vec(),
            };
            text.splice(at..at + below(4), replacement);
        }
        text
    });
    let mut parsed = 0;
    for text in truncations.chain(mutations) {
        let lines = text.split(|&byte| byte == b'\n').count() as u32;
        match parse_all(&text) {
            Ok(_) => parsed += 1,
            Err(error) => assert!((1..=lines).contains(&error.line) && error.message.is_ascii(), "{error}"),
        }
    }
    assert!(parsed > 1000, "the mutations are too harsh to reach the later stages");
}
