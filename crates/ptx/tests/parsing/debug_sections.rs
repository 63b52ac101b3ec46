//! Sections to bytes.

use crate::after_header;

#[test]
fn values_and_labels_are_assembled() {
    let module = after_header(
        ".section .debug_info {
            .b32 $end - $start
        $start:
            .b8 1, -1, 0x7f
            .b16 0x1234
            .b32 .debug_abbrev, .debug_loc + 9, $text + 1
        $end:
        }
        .section .debug_str { .b8 97, 0 }
        .section .debug_str { $text: .b8 98, 0 }",
    )
    .unwrap();
    let sections = module.debug_sections().unwrap();
    let info = [17, 0, 0, 0, 1, 255, 127, 0x34, 0x12, 0, 0, 0, 0, 9, 0, 0, 0, 3, 0, 0, 0];
    assert_eq!(sections.section(".debug_info"), info);
    assert_eq!(sections.section(".debug_str"), b"a\0b\0");
    assert_eq!(sections.section(".debug_loc"), b"");
    assert_eq!((sections.label_offset("$text"), sections.label_offset("$none")), (Some(2), None));
}

#[test]
fn addresses_map_back_to_their_symbols() {
    let module = after_header(".section .debug_loc { .b64 $b, $a + 8, table - 4, $b - $a, 0, -1 }").unwrap();
    let sections = module.debug_sections().unwrap();
    let (words, _) = sections.section(".debug_loc").as_chunks();
    let words: Vec<u64> = words.iter().copied().map(u64::from_le_bytes).collect();
    let symbol = |value| sections.symbol(value).map(|(name, offset)| (name.as_str(), offset));
    assert_eq!(symbol(words[0]), Some(("$b", 0)));
    assert_eq!(symbol(words[1]), Some(("$a", 8)));
    assert_eq!(symbol(words[2]), Some(("table", -4)));
    assert_eq!(symbol((words[1] - 8).wrapping_add(words[3])), Some(("$b", 0)));
    assert_eq!((symbol(words[4]), symbol(words[5])), (None, None));
}
