//! The memory that a bug is about.

use engine::{Address, Object, ObjectKind, Origin};

use crate::{MemoryObject, NdRange, ObjectClass, Vocabulary};

/// As much as is known of it. A texture has only its origins.
#[derive(Default)]
pub struct Target {
    pub address: Option<Address>,
    pub object: Option<MemoryObject>,
    pub allocated: Option<Origin>,
    pub freed: Option<Origin>,
}

impl Target {
    /// `object` is the one that the address is in, or near.
    pub fn at(address: Address, object: Option<&Object>) -> Target {
        Target {
            // An index that leaves a member gives an address that stands only for that.
            address: Some(address).filter(|_| object.is_none_or(|it| it.kind != ObjectKind::Member)),
            object: object.map(|object| MemoryObject::new(object, address)),
            allocated: object.map(|object| object.allocated.clone()),
            freed: object.and_then(|object| object.freed.clone()),
        }
    }

    pub fn whole(object: &Object) -> Target {
        Target { address: None, ..Target::at(object.base, Some(object)) }
    }

    /// Names an OpenCL launch's buffer after the kernel's parameter.
    pub fn named_by(mut self, range: Option<&NdRange>) -> Target {
        if let (Some(range), Some(address), Some(object)) = (range, self.address, &mut self.object)
            && object.kind == ObjectClass::Device
        {
            let base = address.0.wrapping_sub(object.offset.cast_unsigned());
            object.name = range.parameter(base, object.size).map(str::to_owned);
        }
        self
    }

    pub fn class(&self) -> Option<ObjectClass> {
        self.object.as_ref().map(|object| object.kind)
    }

    /// Such as "offset 8 of the 64-byte shared variable `tile`".
    pub fn position(&self, words: &Vocabulary) -> String {
        match &self.object {
            Some(object) => format!("offset {} of {}", object.offset, words.object(object)),
            None => "no variable".to_owned(),
        }
    }
}
