//! What an offloading construct has put on the device. Its runtime packs variables into allocations.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Construct {
    /// The results of the [`crate::Request::AllocateSpaced`] that it made.
    pub allocations: Vec<u64>,
    /// In the order of its clauses. One that overlaps an earlier one was mapped with it.
    pub items: Vec<MappedItem>,
    /// The address and length of the array of device addresses that its kernel gets, if it is in those.
    pub table: Option<(u64, u64)>,
    /// The indices in the table of pointers that aren't null on the host, but that no clause maps.
    pub bare_pointers: Vec<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MappedItem {
    pub at: ItemAddress,
    pub size: u64,
    /// As the user would write it.
    pub clause: String,
    /// It gets no value, though the runtime may have copied rubbish over it along with its neighbours.
    pub is_blank: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum ItemAddress {
    Known(u64),
    InTable(u64),
}
