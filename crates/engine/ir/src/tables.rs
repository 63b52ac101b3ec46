//! What lowering a kernel's functions gathers for the kernel as a whole.

use rustc_hash::FxHashMap;

use crate::address::{SHARED_SLOT_BITS, SHARED_SLOTS, shared_base};
use crate::code::Item;

/// The bytes of each block's shared memory that belong to the driver on compute capability 8.0.
pub const RESERVED_SHARED: u32 = 1024;

#[derive(Default)]
pub struct Tables {
    /// The functions reached so far, the kernel first.
    pub functions: Vec<Item>,
    numbers: FxHashMap<Item, u32>,
    /// Entry `n` lies in slot `n + 1` of the shared addresses.
    pub shared: Vec<SharedVariable>,
    pub shared_bytes: u32,
    /// How many of those are the driver's, and so don't count against the kernel.
    pub reserved_bytes: u32,
    /// Entry `n` is object `n + 1` of a local address.
    pub locals: Vec<LocalObject>,
    /// The name and the size of each array in a structure that has bounds of its own.
    pub members: Vec<(String, u32)>,
    pub refusals: Vec<Refusal>,
    pub register_uses: Vec<crate::asynchrony::RegisterUse>,
    /// How many registers those name.
    pub matrix_registers: u32,
    /// Matrix descriptors may name shared memory, so its variables get a `skew`.
    pub is_described: bool,
    /// The code may test or round the addresses of its shared variables, and so not rely on their alignment.
    pub aligns_addresses: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SharedKey {
    Module(Item),
    /// Declared by this statement of a function.
    Inner(Item, u32),
    /// All unsized arrays are the same memory.
    Dynamic,
    /// All the variables and the dynamic memory after them, where the code doesn't show which is which.
    Whole,
    /// What the driver sets aside in every block.
    Reserved,
}

#[derive(Clone)]
pub struct SharedVariable {
    pub key: SharedKey,
    pub name: String,
    /// Where it is in a block's bytes. Dynamic memory follows all the others, whatever this says.
    pub offset: u32,
    pub size: u32,
    /// As it is declared.
    pub align: u32,
    /// How far it lies above its slot's middle. A matrix descriptor has only the low 18 bits of an
    /// address, so in those no two variables may overlap.
    pub skew: u32,
}

#[derive(Clone)]
pub struct LocalObject {
    pub kind: ObjectKind,
    pub name: Option<String>,
    /// In the frame.
    pub offset: u32,
    pub size: u32,
}

pub struct Refusal {
    pub instruction: Unsupported,
    /// It would run if another module defined a name.
    pub undefined: bool,
}

impl Tables {
    /// The function's number in this kernel.
    pub fn callee(&mut self, item: Item) -> u32 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.functions.push(item);
            self.functions.len() as u32 - 1
        })
    }

    pub fn shared_address(&self, key: SharedKey) -> Option<u32> {
        let index = self.shared.iter().position(|variable| variable.key == key)?;
        Some(shared_base(index + 1) + self.shared[index].skew)
    }

    /// Dynamic memory starts at the bottom of what a descriptor reaches, and the rest goes down from the top.
    /// A large array is aligned for the widest swizzle.
    fn next_skew(&self, size: u32, align: u32) -> u32 {
        let others = self.shared.iter().filter(|variable| variable.key != SharedKey::Dynamic);
        let top = others.map(|variable| variable.skew).min().unwrap_or(1 << 18);
        let align = if size >= 1024 { 1024 } else { 128 }.max(align);
        top.saturating_sub(size) / align * align
    }

    pub fn place_reserved(&mut self) -> Result<u32, String> {
        let before = self.shared_bytes;
        let address =
            self.place(SharedKey::Reserved, "reserved shared memory", RESERVED_SHARED.into(), 16)?;
        self.reserved_bytes += self.shared_bytes - before;
        Ok(address)
    }

    pub fn place(&mut self, key: SharedKey, name: &str, size: u64, align: u32) -> Result<u32, String> {
        const LARGEST: u64 = 1 << (SHARED_SLOT_BITS - 1);
        if let Some(address) = self.shared_address(key) {
            // Dynamic memory may be declared several times.
            self.shared.iter_mut().filter(|it| it.key == key).for_each(|it| it.align = it.align.max(align));
            return Ok(address);
        }
        if self.shared.len() + 1 == SHARED_SLOTS || size > LARGEST {
            let most = SHARED_SLOTS - 1;
            return Err(format!(
                "a kernel may have {most} shared variables, each of {LARGEST} bytes at most"
            ));
        }
        let offset = self.shared_bytes.next_multiple_of(align.clamp(1, 1024));
        let size = size as u32;
        if key != SharedKey::Dynamic {
            self.shared_bytes = offset + size;
        }
        let is_skewed = self.is_described && key != SharedKey::Dynamic;
        let skew = if is_skewed { self.next_skew(size, align) } else { 0 };
        self.shared.push(SharedVariable { key, name: name.into(), offset, size, align, skew });
        Ok(shared_base(self.shared.len()) + skew)
    }

    /// Past the 65,535 that an address can name, an object is bounded by the stack alone.
    pub fn add_local(&mut self, object: LocalObject) -> u16 {
        let Ok(number) = u16::try_from(self.locals.len() + 1) else { return 0 };
        self.locals.push(object);
        number
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    /// This and the next four come from the host's API.
    Device,
    Managed,
    Pinned,
    /// Reserved addresses that show memory which was made apart from them.
    Mapping,
    /// Addresses for mappings, or for an allocation to come.
    Reservation,
    /// What a clause of OpenMP or OpenACC has put on the device. Its name is the clause's.
    MappedSection,
    /// Memory that the program's own allocator has declared, and a part of that.
    Pool,
    Suballocation,
    /// An array in a structure.
    Member,
    /// From `malloc` in a kernel.
    Heap,
    GlobalVariable,
    ConstantVariable,
    SharedVariable,
    DynamicShared,
    LocalVariable,
    /// A function's whole local frame.
    LocalFrame,
    Parameters,
}

/// An instruction that the engine can't run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unsupported {
    pub function: String,
    pub line: u32,
    pub opcode: String,
    pub reason: String,
}
