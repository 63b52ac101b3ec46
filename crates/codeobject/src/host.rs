//! Bundles in the host's executables, shared libraries, objects and static archives.

use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use crate::bundle::{Bundle, is_bundle};
use crate::elf::is_code_object;
use crate::{Error, MAX_BYTES};

/// Where clang puts each translation unit's bundle.
pub const FATBIN_SECTION: &str = ".hip_fatbin";

/// All the device code in a file. A host's file that has none gives no bundle.
pub fn bundles(file: &[u8]) -> Result<Vec<Bundle<'_>>, Error> {
    let mut search = Search { found: Vec::new(), allowance: MAX_BYTES };
    if file.starts_with(b"!<arch>\n") {
        search.archive(file)?;
    } else {
        search.file(file)?;
    }
    Ok(search.found)
}

struct Search<'a> {
    found: Vec<Bundle<'a>>,
    allowance: usize,
}

impl<'a> Search<'a> {
    fn file(&mut self, bytes: &'a [u8]) -> Result<(), Error> {
        const WHAT: &str = "ELF file";
        if is_bundle(bytes) || is_code_object(bytes) {
            return self.run(bytes);
        }
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return Err(Error::Unrecognized);
        }
        let file = ElfFile64::<LittleEndian>::parse(bytes);
        let file = file.map_err(|error| Error::Damaged(WHAT, error.to_string()))?;
        match file.section_by_name(FATBIN_SECTION) {
            Some(section) => self.run(section.data().map_err(|_| Error::CutOff(WHAT))?),
            None => Ok(()),
        }
    }

    /// Bundles that follow one another. Linkers pad them with zeros.
    fn run(&mut self, mut rest: &'a [u8]) -> Result<(), Error> {
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            rest = &rest[start..];
            self.found.push(Bundle::split_off(&mut rest, &mut self.allowance)?);
        }
        Ok(())
    }

    fn archive(&mut self, bytes: &'a [u8]) -> Result<(), Error> {
        let damaged = |error: object::Error| Error::Damaged("archive", error.to_string());
        for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
            match self.file(member.and_then(|member| member.data(bytes)).map_err(damaged)?) {
                Ok(()) | Err(Error::Unrecognized) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
