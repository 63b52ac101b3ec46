//! The 64 bytes at a kernel's `NAME.kd`: how the hardware starts its waves ("Kernel Descriptor" in LLVM's guide).

use crate::field;

/// What a wave finds in its first scalar registers, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UserRegister {
    PrivateSegmentBuffer,
    DispatchPointer,
    QueuePointer,
    KernargPointer,
    DispatchId,
    FlatScratchInit,
    PrivateSegmentSize,
    /// `words` of the arguments from byte `offset` on.
    PreloadedArguments {
        offset: u32,
        words: u32,
    },
}

impl UserRegister {
    /// How many scalar registers it takes.
    pub fn words(self) -> u32 {
        match self {
            Self::PrivateSegmentBuffer => 4,
            Self::PrivateSegmentSize => 1,
            Self::PreloadedArguments { words, .. } => words,
            _ => 2,
        }
    }
}

/// Which denormal numbers become zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Denormals {
    FlushBoth,
    FlushResults,
    FlushOperands,
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor {
    /// The LDS that the kernel's own variables take.
    pub group_segment_bytes: u32,
    /// The scratch memory of each lane, without a dynamic stack.
    pub private_segment_bytes: u32,
    pub kernarg_bytes: u32,
    /// From the descriptor's address to the first instruction.
    pub entry_offset: i64,
    /// `COMPUTE_PGM_RSRC1` to `3`.
    pub resources: [u32; 3],
    pub properties: u16,
    pub preload: u16,
}

impl Descriptor {
    pub const BYTES: u64 = 64;

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |offset| field(bytes, offset, 4).map(|word| word as u32);
        Some(Descriptor {
            group_segment_bytes: word(0)?,
            private_segment_bytes: word(4)?,
            kernarg_bytes: word(8)?,
            entry_offset: field(bytes, 16, 8)? as i64,
            resources: [word(48)?, word(52)?, word(44)?],
            properties: field(bytes, 56, 2)? as u16,
            preload: field(bytes, 58, 2)? as u16,
        })
    }

    fn bits(&self, resource: usize, first: u32, count: u32) -> u32 {
        self.resources[resource - 1] >> first & ((1 << count) - 1)
    }

    /// 32 or 64.
    pub fn wave_size(&self) -> u32 {
        if self.properties & 1 << 10 != 0 { 32 } else { 64 }
    }

    pub fn uses_dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }

    /// Those that are enabled, from `s0` on.
    pub fn user_registers(&self) -> Vec<UserRegister> {
        use UserRegister::*;
        let all = [
            PrivateSegmentBuffer,
            DispatchPointer,
            QueuePointer,
            KernargPointer,
            DispatchId,
            FlatScratchInit,
            PrivateSegmentSize,
        ];
        let enabled = all.into_iter().zip(0..).filter(|&(_, bit)| self.properties >> bit & 1 != 0);
        let (words, offset) = (u32::from(self.preload & 0x7f), u32::from(self.preload >> 7) * 4);
        let preloaded = (words > 0).then_some(PreloadedArguments { offset, words });
        enabled.map(|(register, _)| register).chain(preloaded).collect()
    }

    /// The number of the first system register. It may leave a gap after the user registers.
    pub fn user_register_count(&self) -> u32 {
        self.bits(2, 1, 5)
    }

    /// Whether a system register has the workgroup's index in x, y and z. They come first, in that order.
    pub fn has_workgroup_id(&self) -> [bool; 3] {
        [7, 8, 9].map(|bit| self.bits(2, bit, 1) != 0)
    }

    /// Whether the next system register has the wave's place in its workgroup.
    pub fn has_workgroup_info(&self) -> bool {
        self.bits(2, 10, 1) != 0
    }

    /// Without architected flat scratch, as on gfx90a, the last system register then has the wave's offset in scratch.
    pub fn has_private_segment(&self) -> bool {
        self.bits(2, 0, 1) != 0
    }

    /// How many of a work-item's indices its vector registers start with: 1 to 3.
    pub fn work_item_dimensions(&self) -> u32 {
        (self.bits(2, 11, 2) + 1).min(3)
    }

    /// The first value of the `MODE` register's low 10 bits: rounding, denormals, `DX10_CLAMP` and `IEEE`.
    /// From gfx12 on, the last two have other meanings.
    pub fn mode(&self) -> u32 {
        self.bits(1, 12, 8) | self.bits(1, 21, 1) << 8 | self.bits(1, 23, 1) << 9
    }

    /// For single precision, and then for half and double precision.
    pub fn denormals(&self) -> [Denormals; 2] {
        use Denormals::*;
        [16, 18].map(|bit| [FlushBoth, FlushResults, FlushOperands, Keep][self.bits(1, bit, 2) as usize])
    }
}
