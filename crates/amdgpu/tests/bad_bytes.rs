//! The decoder never panics, and never reads past the end.

use warpstep_amdgpu::{Error, Target, decode};

#[test]
fn any_bytes_give_an_instruction_or_an_error() {
    let mut state = 1u128;
    for round in 0..100_000 {
        state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
        let (bytes, target) = ((state ^ state >> 67).to_le_bytes(), Target::ALL[round % 4]);
        let lanes = 32 << (round / 4 % 2);
        match decode(&bytes, target, lanes) {
            Ok(instruction) => {
                assert!(instruction.to_string().contains(&instruction.mnemonic[2..]));
                let cut = &bytes[..usize::from(instruction.size) - 1];
                assert_eq!(decode(cut, target, lanes), Err(Error::Truncated));
            }
            Err(error) => assert_ne!(error, Error::Truncated),
        }
    }
}
