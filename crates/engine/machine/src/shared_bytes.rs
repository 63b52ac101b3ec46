//! A block's shared memory. It starts a cache line, or each of its vectors would lie across two.

use std::ops::{Deref, DerefMut};

const LINE: usize = 64;

#[derive(Default)]
pub struct SharedBytes {
    room: Box<[u8]>,
    start: usize,
    len: usize,
}

impl SharedBytes {
    /// They are zeros.
    pub fn new(len: usize) -> SharedBytes {
        let room: Box<[u8]> = vec![0; len + LINE - 1].into();
        SharedBytes { start: room.as_ptr().addr().wrapping_neg() % LINE, room, len }
    }

    /// Unlike a slice's, it leaves earlier pointers valid.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        (&raw mut *self.room).cast::<u8>().wrapping_add(self.start)
    }
}

impl Clone for SharedBytes {
    fn clone(&self) -> SharedBytes {
        let mut copy = SharedBytes::new(self.len);
        copy.copy_from_slice(self);
        copy
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.room[self.start..][..self.len]
    }
}

impl DerefMut for SharedBytes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.room[self.start..][..self.len]
    }
}
