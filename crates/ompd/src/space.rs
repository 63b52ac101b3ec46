//! An address space whose libgomp has been recognised.

use core::ffi::CStr;

use crate::abi::{Address, Rc};
use crate::device::Block;
use crate::host::Host;
use crate::layout::Layout;
use crate::tool::Memory;
use crate::{Result, host};

#[derive(Clone, Copy)]
pub struct Space {
    pub memory: Memory,
    pub layout: &'static Layout,
    /// `gomp_global_icv`, which serves a thread that has no task yet.
    pub initial_icvs: Address,
    pub side: Side,
}

#[derive(Clone, Copy)]
pub enum Side {
    Host(Host),
    /// With the block of the handle's thread, region or task.
    Device(Option<Block>),
}

/// A global variable of libgomp's.
#[derive(Clone, Copy)]
pub struct Global {
    /// On the device it has a symbol.
    pub symbol: Option<&'static CStr>,
    /// On the host it has none, but an exported function refers to it.
    pub reader: Option<(&'static CStr, host::Which)>,
}

impl Space {
    pub fn global<const N: usize>(&self, global: Global) -> Result<[u8; N]> {
        let address = match self.side {
            Side::Host(_) => {
                global.reader.and_then(|(name, which)| host::variable_in(&self.memory, name, which))
            }
            Side::Device(_) => global.symbol.and_then(|name| self.memory.symbol(name)),
        };
        self.memory.bytes(address.ok_or(Rc::UNAVAILABLE)?)
    }

    /// The answer when a structure isn't as its layout says. The host's layout was checked at the start.
    pub fn misfit(&self) -> Rc {
        match self.side {
            Side::Host(_) => Rc::ERROR,
            Side::Device(_) => Rc::INCOMPATIBLE,
        }
    }

    /// What handles are compared by.
    pub fn key(&self, address: u64) -> (usize, u64) {
        (self.memory.context.addr(), address)
    }
}
