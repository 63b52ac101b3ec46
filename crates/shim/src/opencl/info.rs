//! The answers of the `clGet*Info` functions, and the lists that other functions take and give.

use opencl_sys::*;

use super::status::{Result, Status, require};
use crate::ffi::{Handle, In, Out};

pub enum Info {
    Bytes(Vec<u8>),
    /// A program's binary: the caller's value is a pointer to where it should go.
    Indirect(Vec<u8>),
}

impl Info {
    pub fn deliver(self, capacity: usize, value: Out<u8>, size: Out<usize>) -> Result {
        let (bytes, len, target) = match &self {
            Info::Bytes(bytes) => (bytes, bytes.len(), value),
            Info::Indirect(bytes) => {
                let target = (capacity >= size_of::<usize>()).then(|| value.as_in().cast().get().ok());
                (bytes, size_of::<usize>(), target.flatten().unwrap_or(Out::NULL))
            }
        };
        require(value.is_null() || capacity >= len, CL_INVALID_VALUE)?;
        size.offer(len);
        if !target.is_null() {
            target.set_bytes(bytes)?;
        }
        Ok(())
    }

    pub fn text(text: &[u8]) -> Info {
        Info::Bytes([text, &[0]].concat())
    }

    /// An array of `cl_name_version`.
    pub fn versions<'a>(entries: impl IntoIterator<Item = (&'a str, u32)>) -> Info {
        let entry = |(name, version): (&str, u32)| {
            let name = name.bytes().chain(std::iter::repeat(0)).take(CL_NAME_VERSION_MAX_NAME_SIZE);
            version.to_ne_bytes().into_iter().chain(name).collect::<Vec<_>>()
        };
        Info::Bytes(entries.into_iter().flat_map(entry).collect())
    }
}

/// `CL_MAKE_VERSION`
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 22 | minor << 12
}

macro_rules! answers {
    ($($($type:ty),+: |$value:ident| $info:expr;)*) => {$($(
        impl From<$type> for Info {
            fn from($value: $type) -> Info {
                $info
            }
        }
    )+)*};
}

answers! {
    i32, u32, u64, usize: |number| Info::Bytes(number.to_ne_bytes().into());
    bool: |flag| u32::from(flag).into();
    Handle: |handle| handle.0.into();
    &str, String: |text| Info::text(text.as_bytes());
    &[u64], [u64; 2], [u64; 3]: |numbers| Info::Bytes(numbers.iter().flat_map(|n| n.to_ne_bytes()).collect());
}

/// An array and its length, which must be both there or both absent.
pub fn list<T: Copy>(count: u32, items: In<T>, mismatch: Status) -> Result<Vec<T>> {
    require((count == 0) == items.is_null(), mismatch)?;
    (0..count as usize).map(|index| Ok(items.at(index)?)).collect()
}

/// Names and values in turn, kept with their closing zero so that they can be given back.
#[derive(Default, Clone)]
pub struct Properties(pub Vec<u64>);

impl Properties {
    /// A name that is not `known`, or comes twice, is `invalid`.
    pub fn read(list: In<u64>, known: &[u64], invalid: Status) -> Result<Properties> {
        let mut read = Properties::default();
        while !list.is_null() {
            let name = list.at(read.0.len())?;
            if name == 0 {
                read.0.push(0);
                break;
            }
            require(known.contains(&name) && read.get(name).is_none(), invalid)?;
            read.0.extend([name, list.at(read.0.len() + 1)?]);
        }
        Ok(read)
    }

    pub fn get(&self, name: impl Into<u64>) -> Option<u64> {
        let name = name.into();
        self.0.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1])
    }
}
