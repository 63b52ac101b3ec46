//! The processors whose code can be decoded.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// CDNA 2
    Gfx90a,
    /// CDNA 3
    Gfx942,
    /// RDNA 3
    Gfx1100,
    /// RDNA 4
    Gfx1201,
}

impl Target {
    pub const ALL: [Target; 4] = [Target::Gfx90a, Target::Gfx942, Target::Gfx1100, Target::Gfx1201];

    pub fn name(self) -> &'static str {
        ["gfx90a", "gfx942", "gfx1100", "gfx1201"][self as usize]
    }

    /// Features after a colon, as in `gfx942:xnack-`, don't matter. Some processors share an instruction set.
    pub fn from_name(name: &str) -> Option<Target> {
        match name.split(':').next()? {
            "gfx9-4-generic" => Some(Target::Gfx942),
            "gfx1101" | "gfx1102" | "gfx11-generic" => Some(Target::Gfx1100),
            "gfx1200" | "gfx12-generic" => Some(Target::Gfx1201),
            name => Target::ALL.into_iter().find(|target| name == target.name()),
        }
    }

    /// By `EF_AMDGPU_MACH` in a code object's header.
    pub fn from_elf_flags(flags: u32) -> Option<Target> {
        Target::ALL.into_iter().find(|&target| [0x3f, 0x4c, 0x41, 0x4e][target as usize] == flags & 0xff)
    }

    pub fn is_cdna(self) -> bool {
        self <= Target::Gfx942
    }

    /// The lanes of a wave, unless a kernel's descriptor says otherwise.
    pub fn lanes(self) -> u32 {
        if self.is_cdna() { 64 } else { 32 }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
