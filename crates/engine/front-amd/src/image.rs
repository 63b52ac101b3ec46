//! A code object's data as objects of their own, so that each variable has its bounds.
//!
//! The compiler folds constants into addresses: `b[i - 1]` starts from the end of whatever comes before `b`. Where
//! the code leaves it open which of two neighbours it means, they stay one object.

use amdgpu::Target;
use codeobject::{CodeObject, Symbol, SymbolKind};
use ir::Address;
use ir::address::CODE_WINDOW;

use crate::allocator::{self, StandIn};
use crate::references::{self, Reference, Use};

/// The sections that have data with no symbol, such as strings.
const UNNAMED: [&str; 4] = [".rodata", ".data.rel.ro", ".got", ".data"];
pub(crate) const MANAGED: &str = ".managed";

/// A range of the image that becomes one object.
#[derive(Debug, Clone)]
pub(crate) struct Piece {
    pub start: u64,
    pub end: u64,
    pub names: Vec<String>,
}

pub(crate) struct Image {
    pub target: Target,
    /// The indices among the symbols of those that are functions.
    functions: Vec<usize>,
    pub references: Vec<Reference>,
    /// In order, and apart.
    pub pieces: Vec<Piece>,
    stand_ins: Vec<(u64, StandIn)>,
}

/// The variables, and the gaps between them that may have data.
fn smallest_pieces(object: &CodeObject) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for symbol in object.symbols.iter().filter(|it| it.kind == SymbolKind::Variable && it.size > 0) {
        let (start, end) = (symbol.address, symbol.address + symbol.size);
        match pieces.last_mut().filter(|last| start < last.end) {
            Some(alias) => alias.end = alias.end.max(end),
            None => pieces.push(Piece { start, end, names: vec![symbol.name.clone()] }),
        }
    }
    let sections = UNNAMED.into_iter().filter_map(|name| object.section(name));
    for (mut start, end) in sections.map(|(start, bytes)| (start, start.saturating_add(bytes.len() as u64))) {
        let first = pieces.partition_point(|it| it.end <= start);
        let taken: Vec<_> =
            pieces[first..].iter().take_while(|it| it.start < end).map(|it| (it.start, it.end)).collect();
        for (next, after) in taken.into_iter().chain([(end, end)]) {
            if start < next && object.segment(start, next - start).is_some() {
                pieces.push(Piece { start, end: next, names: Vec::new() });
            }
            start = after;
        }
        pieces.sort_by_key(|it| it.start);
    }
    pieces
}

/// The piece that has the address, or else the nearest.
fn nearest(pieces: &[Piece], address: u64) -> Option<usize> {
    let after = pieces.partition_point(|it| it.start <= address);
    let distance = |&index: &usize| {
        pieces[index].start.saturating_sub(address) + address.saturating_sub(pieces[index].end - 1)
    };
    (after.saturating_sub(1)..pieces.len().min(after + 1)).min_by_key(distance)
}

impl Image {
    pub fn new(object: &CodeObject, target: Target) -> Image {
        let functions =
            (0..object.symbols.len()).filter(|&it| object.symbols[it].kind == SymbolKind::Function);
        let references = references::references(object, target);
        let (pieces, stand_ins) = (smallest_pieces(object), allocator::stand_ins(object, target));
        let mut image = Image { target, functions: functions.collect(), references, pieces, stand_ins };
        image.join_pieces(object);
        image
    }

    pub fn stand_in(&self, function: &Symbol) -> Option<StandIn> {
        self.stand_ins.iter().find(|(address, _)| *address == function.address).map(|&(_, stand_in)| stand_in)
    }

    /// Also drops the gaps that nothing refers to.
    fn join_pieces(&mut self, object: &CodeObject) {
        let pieces = std::mem::take(&mut self.pieces);
        let mut is_needed: Vec<bool> = pieces.iter().map(|it| !it.names.is_empty()).collect();
        let mut joins_previous = vec![false; pieces.len() + 1];
        let is_data = |target: u64| object.segment(target, 1).is_none_or(|it| !it.is_executable);
        let stored = object.relocations.iter().map(|it| (it.target, None));
        for (target, reference) in self.references.iter().map(|it| (it.target, Some(it))).chain(stored) {
            let Some(index) = nearest(&pieces, target).filter(|_| is_data(target)) else { continue };
            is_needed[index] = true;
            let Some(reference) = reference.filter(|it| it.first_use != Use::Direct) else { continue };
            if target != pieces[index].start || pieces[index].names.is_empty() {
                joins_previous[index..=index + 1].fill(true);
            } else if let Some(previous) = pieces[..index].last().filter(|it| it.end == target) {
                // An array's end is used along with its start.
                let function = object.symbol_at(reference.start).map_or((0, 0), |it| (it.address, it.size));
                let mut others = references::within(&self.references, function.0, function.1).iter();
                joins_previous[index] |= reference.first_use != Use::Indexed
                    && others.any(|it| (previous.start..previous.end).contains(&it.target));
            }
        }
        let mut pending = false;
        for (index, piece) in pieces.into_iter().enumerate() {
            pending |= joins_previous[index];
            if !is_needed[index] {
                continue;
            }
            let is_managed = |it: &Piece| it.names.iter().any(|name| name.ends_with(MANAGED));
            let can_join = |last: &&mut Piece| {
                !is_managed(last)
                    && !is_managed(&piece)
                    && object.segment(last.start, piece.end - last.start).is_some()
            };
            match self.pieces.last_mut().filter(can_join).filter(|_| pending) {
                Some(last) => (last.end, _) = (piece.end, last.names.extend(piece.names)),
                None => self.pieces.push(piece),
            }
            pending = false;
        }
    }

    pub fn function<'a>(&self, object: &'a CodeObject, index: usize) -> &'a Symbol {
        &object.symbols[self.functions[index]]
    }

    /// The index of the function that starts here.
    pub fn function_at(&self, object: &CodeObject, address: u64) -> Option<usize> {
        let first = self.functions.partition_point(|&it| object.symbols[it].address < address);
        (first..self.functions.len())
            .take_while(|&index| self.function(object, index).address == address)
            .find(|&index| self.function(object, index).size > 0)
    }

    /// Where an address of the image is, if its pieces are at `bases`.
    pub fn loaded(&self, object: &CodeObject, bases: &[Address], address: u64) -> Address {
        let is_code = object.segment(address, 1).is_some_and(|it| it.is_executable);
        match nearest(&self.pieces, address).filter(|_| !is_code) {
            Some(index) => bases[index].offset(address.wrapping_sub(self.pieces[index].start).cast_signed()),
            None => code_address(address),
        }
    }
}

pub(crate) fn code_address(address: u64) -> Address {
    Address::join(address as u32, CODE_WINDOW)
}
