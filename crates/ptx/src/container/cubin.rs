//! Cubins are ELF files of machine code, which we don't read. One built with `-G` or `-lineinfo`
//! also keeps its PTX, without line directives or DWARF.

use object::{Object, ObjectSection};

use super::fatbin::field;
use super::{Capability, Found, LoadProblem, Search, host};

const EM_CUDA: usize = 190;
/// A linked cubin has one for each unit, with a number after the name.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";

pub(super) fn is_cubin(bytes: &[u8]) -> bool {
    host::is_elf(bytes) && field(bytes, 18, 2) == Some(EM_CUDA)
}

impl Search {
    pub(super) fn cubin(&mut self, bytes: &[u8], needs: Option<Capability>) -> Found {
        let file = host::parse_elf(bytes, "cubin")?;
        let units_before = self.units.len();
        let mut has_contents = false;
        for section in file.sections() {
            let name = section.name().unwrap_or_default();
            if name.starts_with(PTX_SECTION) {
                let mut text = self.copy(host::section_data(&section, "cubin")?)?;
                // Each line is a C string.
                text.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b'\n');
                self.add_ptx(text, needs)?;
            }
            has_contents |= name.starts_with(".text.") || name.starts_with(".nv.global");
        }
        // nvcc puts an empty cubin into every program that it links.
        if has_contents && self.units.len() == units_before {
            self.add(None, Some(LoadProblem::MachineCodeOnly))?;
        }
        Ok(())
    }
}
