//! Code objects with their data in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use amdgpu::Target;
use codeobject::{CodeObject, Symbol, SymbolKind};
use debuginfo::DebugInfo;
use ir::code::Item;
use ir::tables::{ObjectKind, Unsupported};
use ir::{Address, CodeAddress, Options, Source};
use memory::{Memory, Origin, OutOfMemory, SharedPages};

use crate::image::{Image, MANAGED, Piece};

#[derive(Debug, Clone, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// Supplies pages for the managed variable with this name and size.
pub type Managed<'a> = &'a mut dyn FnMut(&str, u64) -> Result<SharedPages, OutOfMemory>;

#[derive(Clone)]
pub struct Program {
    id: u64,
    pub(crate) options: Options,
    objects: Vec<Arc<CodeObject>>,
    pub(crate) images: Arc<[Image]>,
    debug_info: Arc<[DebugInfo]>,
    /// For each piece of each image.
    bases: Vec<Vec<Address>>,
    /// Its managed variables are those of the program that it was made from.
    borrows_managed: bool,
}

fn managed_name(piece: &Piece) -> Option<&str> {
    piece.names.first()?.strip_suffix(MANAGED)
}

/// Lowers every kernel of the code object, without running anything.
pub fn unsupported(object: &Arc<CodeObject>) -> Result<Vec<Unsupported>, LoadError> {
    let options = Options {
        revision: ir::Revision::Current,
        mode: ir::Mode::Run,
        isa: ir::Isa::Portable,
        native: ir::Native::Never,
        checks: ir::Checks::NONE,
    };
    let mut program = Program::unplaced(vec![object.clone()], options)?;
    program.bases = vec![vec![Address(0); program.images[0].pieces.len()]];
    let (program, mut found) = (Arc::new(program), BTreeMap::new());
    for kernel in &object.kernels {
        let lowered = program.kernel(&kernel.metadata.name)?;
        let refusals = lowered.iter().flat_map(|kernel| &kernel.tables.refusals);
        found.extend(refusals.map(|refusal| (refusal.instruction.line, refusal.instruction.clone())));
    }
    Ok(found.into_values().collect())
}

impl Program {
    pub fn load(
        objects: Vec<Arc<CodeObject>>,
        options: Options,
        memory: &mut Memory,
        managed: Managed<'_>,
    ) -> Result<Arc<Program>, LoadError> {
        Program::unplaced(objects, options)?.placed(memory, managed, None)
    }

    fn unplaced(objects: Vec<Arc<CodeObject>>, options: Options) -> Result<Program, LoadError> {
        let image = |object: &Arc<CodeObject>| {
            let target = Target::from_name(&object.processor).ok_or_else(|| {
                let known = Target::ALL.map(Target::name).join(", ");
                LoadError::Unsupported(format!(
                    "{} is for {}, and warpstep runs {known}",
                    object.name, object.processor
                ))
            })?;
            Ok::<_, LoadError>(Image::new(object, target))
        };
        Ok(Program {
            id: ir::new_program_id(),
            options,
            images: objects.iter().map(image).collect::<Result<_, _>>()?,
            debug_info: objects.iter().cloned().map(crate::debug_info).collect(),
            objects,
            bases: Vec::new(),
            borrows_managed: false,
        })
    }

    /// The same code for another device: with variables of its own, but the same managed ones.
    pub fn for_another_device(&self, memory: &mut Memory) -> Result<Arc<Program>, LoadError> {
        let other =
            Program { id: ir::new_program_id(), bases: Vec::new(), borrows_managed: true, ..self.clone() };
        other.placed(memory, &mut |_, _| Err(OutOfMemory), Some(self))
    }

    /// The same program, with the same variables, whose kernels are lowered for other checks.
    pub fn with_checks(&self, checks: ir::Checks) -> Arc<Program> {
        Arc::new(Program { options: Options { checks, ..self.options }, ..self.clone() })
    }

    fn placed(
        mut self,
        memory: &mut Memory,
        managed: Managed<'_>,
        first: Option<&Program>,
    ) -> Result<Arc<Program>, LoadError> {
        if let Err(error) = self.place(memory, managed, first) {
            self.unload(memory, Origin::Declared);
            return Err(error.into());
        }
        (0..self.objects.len()).for_each(|module| self.initialise(module, memory));
        Ok(Arc::new(self))
    }

    fn place(
        &mut self,
        memory: &mut Memory,
        managed: Managed<'_>,
        first: Option<&Program>,
    ) -> Result<(), OutOfMemory> {
        for (module, (object, image)) in self.objects.iter().zip(&*self.images).enumerate() {
            let bases = self.bases.push_mut(Vec::new());
            for piece in &image.pieces {
                let (size, shared) = (piece.end - piece.start, managed_name(piece));
                if let Some(first) = first.filter(|_| shared.is_some()) {
                    bases.push(first.bases[module][bases.len()]);
                    continue;
                }
                let is_writable = object.segment(piece.start, size).is_some_and(|it| it.is_writable);
                let kind =
                    if is_writable { ObjectKind::GlobalVariable } else { ObjectKind::ConstantVariable };
                let name = shared.map_or_else(|| piece.names.join(" or "), str::to_owned);
                let pages = shared.map(|name| managed(name, size)).transpose()?;
                bases.push(memory.create(
                    kind,
                    size,
                    Some(&*name).filter(|it| !it.is_empty()),
                    pages,
                    Origin::Declared,
                )?);
            }
        }
        Ok(())
    }

    fn initialise(&self, module: usize, memory: &mut Memory) {
        let (object, pieces) = (&self.objects[module], &self.images[module].pieces);
        let mut write = |address: u64, bytes: &[u8]| {
            let index = pieces.partition_point(|it| it.end <= address);
            let is_own =
                |it: &Piece| it.start <= address && !(self.borrows_managed && managed_name(it).is_some());
            if pieces.get(index).is_some_and(is_own)
                && let Ok(place) = memory.bytes_mut(self.address_of(module, address), bytes.len() as u64)
            {
                place.copy_from_slice(bytes);
            }
        };
        for piece in pieces {
            write(piece.start, object.stored(piece.start, piece.end - piece.start).unwrap_or_default());
        }
        for relocation in &object.relocations {
            write(relocation.address, &self.address_of(module, relocation.target).0.to_le_bytes());
        }
        // The code reaches a managed variable through a pointer with its name.
        for piece in pieces {
            if let Some(pointer) = managed_name(piece).and_then(|name| object.symbol(name)) {
                write(pointer.address, &self.address_of(module, piece.start).0.to_le_bytes());
            }
        }
    }

    /// Where an address of a code object's image is.
    pub fn address_of(&self, module: usize, address: u64) -> Address {
        self.images[module].loaded(&self.objects[module], &self.bases[module], address)
    }

    /// Unique in this process.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn code_objects(&self) -> &[Arc<CodeObject>] {
        &self.objects
    }

    pub fn all_debug_info(&self) -> &[DebugInfo] {
        &self.debug_info
    }

    pub(crate) fn function(&self, item: Item) -> &Symbol {
        self.images[item.module].function(&self.objects[item.module], item.index)
    }

    /// What a pointer to a function holds.
    pub fn code_address(&self, module: usize, index: usize) -> Address {
        crate::image::code_address(self.function(Item { module, index }).address)
    }

    /// A variable's address and size. For a managed one, those of its value.
    pub fn variable(&self, name: &str) -> Option<(Address, u64)> {
        self.objects.iter().enumerate().find_map(|(module, object)| {
            let symbol = object.symbol(&format!("{name}{MANAGED}")).or_else(|| object.symbol(name))?;
            (symbol.kind == SymbolKind::Variable)
                .then(|| (self.address_of(module, symbol.address), symbol.size))
        })
    }

    /// Frees the variables.
    pub fn unload(&self, memory: &mut Memory, origin: Origin) {
        for (piece, base) in
            self.images.iter().zip(&self.bases).flat_map(|(image, bases)| image.pieces.iter().zip(bases))
        {
            if !self.borrows_managed || managed_name(piece).is_none() {
                // A device reset may have freed it already.
                let _ = memory.free(*base, origin.clone());
            }
        }
    }
}

impl Source for Program {
    fn refusal(&self, at: CodeAddress, instruction: &Unsupported) -> String {
        let mut place = format!("{:#x} in {}", instruction.line, instruction.function);
        // The outermost frame is the user's own, where the instruction comes from an inlined header.
        if let Some(frame) = self.debug_info[at.module].frames_at(at.function, at.statement).last() {
            place = format!("{}:{} ({place})", frame.file, frame.line);
        }
        format!("can't run `{}` at {place}: {}", instruction.opcode, instruction.reason)
    }

    fn has_variable_at(&self, address: Address) -> bool {
        self.bases.iter().flatten().any(|&base| base == address)
    }
}
