//! Finding the bytes of device code, given only a pointer to its start.

use codeobject::Extent;
use object::Endianness;
use object::elf::FileHeader64;

use crate::errors::{Error, Result};
use crate::ffi::In;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const HIP_WRAPPER_MAGIC: u32 = 0x4849_5046;
/// How an offload bundle starts, and a compressed one.
const OFFLOAD_MAGICS: [u32; 2] = [u32::from_le_bytes(*b"__CL"), u32::from_le_bytes(*b"CCOB")];
const FATBIN_MAGIC: u32 = 0xba55_ed50;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
/// What `cuLinkComplete` makes: its inputs, kept apart until they are loaded.
const BUNDLE_MAGIC: u32 = u32::from_le_bytes(*b"\x7fWSB");
const BUNDLE_HEADER: usize = 16;
/// Far above any real image. A size past it comes from a damaged header.
const MAX_SIZE: u64 = 1 << 32;

/// A name for messages, and the bytes.
pub type Image<'a> = (String, &'a [u8]);

/// `__fatBinC_Wrapper_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper<'a> {
    magic: u32,
    version: u32,
    fatbin: In<'a, u8>,
    /// In version 2, from `-rdc=true`: the fatbins from before linking, which alone have PTX.
    units: In<'a, In<'a, u8>>,
}

/// Stops at a NUL, in case this is a very short text.
fn magic(image: In<u8>) -> Result<u32> {
    let mut bytes = [0; 4];
    for (index, byte) in bytes.iter_mut().enumerate() {
        *byte = image.at(index)?;
        if *byte == 0 {
            break;
        }
    }
    Ok(u32::from_le_bytes(bytes))
}

/// The bytes of a fatbin, a wrapper's fatbins, a cubin, a bundle, PTX text, an offload bundle or a code object.
pub fn at(image: In<'_, u8>) -> Result<Vec<&[u8]>> {
    let size = match magic(image)? {
        WRAPPER_MAGIC => return unwrap(image.cast().get()?),
        HIP_WRAPPER_MAGIC => return at(image.cast::<Wrapper>().get()?.fatbin),
        magic if OFFLOAD_MAGICS.contains(&magic) => offload_bundle_size(image)?,
        FATBIN_MAGIC => image.cast::<u64>().at(1)?.saturating_add(image.cast::<u16>().at(3)?.into()),
        BUNDLE_MAGIC => image.cast::<u64>().at(1)?,
        ELF_MAGIC => elf_end(image.cast().get()?),
        _ => return Ok(vec![image.c_str()?.to_bytes()]),
    };
    if size > MAX_SIZE { Err(Error::InvalidImage) } else { Ok(vec![image.bytes(size as usize)?]) }
}

/// The one fatbin of a wrapper that has the machine code as it was linked.
pub fn linked(wrapper: In<'_, u8>) -> Result<&[u8]> {
    let fatbin =
        if magic(wrapper)? == WRAPPER_MAGIC { wrapper.cast::<Wrapper>().get()?.fatbin } else { wrapper };
    at(fatbin)?.pop().ok_or(Error::InvalidImage)
}

fn offload_bundle_size(image: In<u8>) -> Result<u64> {
    let mut known = 0;
    loop {
        match codeobject::extent(image.bytes(known)?).ok_or(Error::InvalidImage)? {
            Extent::Exactly(size) => return Ok(size as u64),
            Extent::AtLeast(size) => known = size,
        }
    }
}

fn elf_end(header: FileHeader64<Endianness>) -> u64 {
    let order = Endianness::Little;
    let end = |start: u64, count: u16, size: u16| start.saturating_add(u64::from(count) * u64::from(size));
    let sections = end(header.e_shoff.get(order), header.e_shnum.get(order), header.e_shentsize.get(order));
    sections.max(end(header.e_phoff.get(order), header.e_phnum.get(order), header.e_phentsize.get(order)))
}

/// How much of an ELF file [`at`] would take.
pub fn elf_size(bytes: &[u8]) -> Option<usize> {
    let (&header, _) = object::pod::from_bytes(bytes).ok()?;
    bytes.starts_with(&ELF_MAGIC.to_le_bytes()).then(|| elf_end(header) as usize)
}

fn unwrap(wrapper: Wrapper<'_>) -> Result<Vec<&[u8]>> {
    let mut fatbins = Vec::new();
    if wrapper.version == 2 && !wrapper.units.is_null() {
        let units = (0..).map_while(|index| wrapper.units.at(index).ok().filter(|unit| !unit.is_null()));
        for unit in units {
            fatbins.extend(at(unit)?);
        }
    }
    if fatbins.is_empty() { at(wrapper.fatbin) } else { Ok(fatbins) }
}

pub fn bundle(images: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut body = Vec::new();
    for field in images.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]) {
        body.extend((field.len() as u64).to_le_bytes());
        body.extend(field);
    }
    let header = [BUNDLE_MAGIC.into(), (BUNDLE_HEADER + body.len()) as u64].map(u64::to_le_bytes);
    [header.as_flattened(), &body].concat()
}

/// A bundle's images. Anything else is one image, with the given name.
pub fn unbundle<'a>(name: &str, bytes: &'a [u8]) -> Result<Vec<Image<'a>>> {
    fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        rest.split_off(..len as usize)
    }
    if !bytes.starts_with(&BUNDLE_MAGIC.to_le_bytes()) {
        return Ok(vec![(name.to_owned(), bytes)]);
    }
    let (mut rest, mut images) = (bytes.get(BUNDLE_HEADER..).ok_or(Error::InvalidImage)?, Vec::new());
    while !rest.is_empty() {
        let (name, bytes) = field(&mut rest).zip(field(&mut rest)).ok_or(Error::InvalidImage)?;
        images.push((String::from_utf8_lossy(name).into_owned(), bytes));
    }
    Ok(images)
}

pub fn borrowed(images: &[(String, Vec<u8>)]) -> Vec<Image<'_>> {
    images.iter().map(|(name, bytes)| (name.clone(), bytes.as_slice())).collect()
}

crate::layouts::layouts! {
    [Wrapper] == "__fatBinC_Wrapper_t" in 13050.. => {
        magic: "magic", version: "version", fatbin: "data", units: "filename_or_fatbins",
    }
}
