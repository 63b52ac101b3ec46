//! Values that were never set, on their way through memory and calls, and their uses.
//!
//! The rule: it is a finding when one decides a branch, forms an address, is printed, or goes
//! through arithmetic and then to global memory. Moving one about is not.
//!
//! Blind spots: memory that the host can write directly (pinned or managed) counts as set.
//! A value loses its mark on the host.

use ir::code::{CallRows, FunctionCode, Step};
use ir::geometry::LANES;
use ir::operation::AtomicOp;
use ir::simd::RowId;
use ir::{Access, Address, Kind, LaneMask, Transfer};
use machine::fault::FaultKind;
use machine::hazard::{Hazard, Usage};
use machine::last_word;
use machine::launched::Location;
use machine::runner::Runner;
use machine::warp::Path;
use memory::{COMPUTED, UnsetBytes, UnsetKind, UnsetSource, lock};

use crate::state::BlockAnalyses;
use crate::touch::{Hazards, Touch, hazard};
use crate::unset::taint::Mark;
use crate::{report, sites};

/// Where the marks of some memory are kept.
#[derive(Clone, Copy)]
pub(super) enum Store<'m> {
    Global(&'m UnsetBytes),
    /// Global memory that always counts as set.
    Untracked,
    Shared(usize),
    Local,
}

/// One lane's access to one word, or part of one.
#[derive(Clone, Copy)]
struct Piece<'m> {
    store: Store<'m>,
    lane: usize,
    offset: u64,
    size: u8,
}

impl Piece<'_> {
    /// The piece's bits of its word, and how far up they are.
    fn field(&self) -> (u32, u32) {
        let shift = (self.offset % 4) as u32 * 8;
        (u32::MAX >> (32 - 8 * self.size.min(4)) << shift, shift)
    }

    fn is_global(&self) -> bool {
        matches!(self.store, Store::Global(_) | Store::Untracked)
    }
}

impl<'m> Touch<'m> {
    #[inline(always)]
    pub(super) fn store(&self) -> Store<'m> {
        match self.linear.shared_slot() {
            Some(slot) => Store::Shared(slot),
            None => self.linear.unset().map_or(Store::Untracked, Store::Global),
        }
    }
}

impl BlockAnalyses {
    #[inline]
    fn mark_at(&self, warp: usize, piece: Piece) -> Mark {
        let (word, (field, shift)) = (piece.offset / 4, piece.field());
        let mark = match piece.store {
            Store::Global(bytes) => match bytes.unset(word) {
                0 => Mark::default(),
                _ => Mark { bits: bytes.bits(word), source: bytes.source(word) },
            },
            Store::Untracked => Mark::default(),
            Store::Shared(slot) => self.shared_unset.0[slot].0[word as usize],
            Store::Local => self.taints[warp].get(word as u32, piece.lane),
        };
        Mark { bits: (mark.bits & field) >> shift, ..mark }
    }

    #[inline]
    fn set_mark_at(&mut self, warp: usize, piece: Piece, mark: Mark) {
        let (word, (field, shift)) = (piece.offset / 4, piece.field());
        let bits = mark.bits << shift & field;
        let merged = |old: Mark| Mark {
            bits: old.bits & !field | bits,
            source: if bits != 0 { mark.source } else { old.source },
        };
        match piece.store {
            Store::Global(bytes) => {
                let whole =
                    |bits: u32| (0..4).map(|byte| u8::from(bits >> (8 * byte) & 0xff == 0xff) << byte).sum();
                bytes.mark(word, whole(field), whole(bits));
                if whole(bits) != 0 {
                    bytes.set_source(word, mark.source);
                }
                for (byte, some) in (0..).zip(bits.to_le_bytes()).filter(|(_, it)| !matches!(it, 0 | 0xff)) {
                    bytes.unset_bits(word * 4 + byte, some, mark.source);
                }
            }
            Store::Untracked => {}
            Store::Shared(slot) => {
                let (marks, count) = &mut self.shared_unset.0[slot];
                let (old, new) = (marks[word as usize], merged(marks[word as usize]));
                (marks[word as usize], *count) =
                    (new, *count + usize::from(new.bits != 0) - usize::from(old.bits != 0));
            }
            Store::Local => {
                let taint = &mut self.taints[warp];
                taint.set_local(word as u32, piece.lane, merged(taint.get(word as u32, piece.lane)));
            }
        }
    }

    /// A debugger has written these bytes of a shared variable, or without one, of a lane's stack.
    pub(crate) fn count_as_set(
        &mut self,
        (warp, lane): (usize, usize),
        slot: Option<usize>,
        bytes: std::ops::Range<usize>,
    ) {
        let store = slot.map_or(Store::Local, Store::Shared);
        for offset in bytes {
            self.set_mark_at(warp, Piece { store, lane, offset: offset as u64, size: 1 }, Mark::default());
        }
    }

    #[inline(always)]
    pub(super) fn is_all_set(&self, store: Store) -> bool {
        match store {
            Store::Global(bytes) => bytes.is_all_set(),
            Store::Untracked => true,
            Store::Shared(slot) => self.shared_unset.is_all_set(slot),
            Store::Local => false,
        }
    }
}

/// The number for values that this instruction is the first to read. `key` tells objects apart.
pub(crate) fn new_source(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    key: u64,
    kind: impl FnOnce() -> UnsetKind,
) -> u32 {
    let site = sites::site(runner, watch);
    *watch.sites.sources.entry((site, key)).or_insert_with(|| {
        let source = UnsetSource {
            program: runner.cx.launched.kernel.program_id,
            stack: watch.launch.sites.stack(runner.code, site),
            kind: kind(),
        };
        lock(&runner.cx.memory.sources).number(source)
    })
}

pub(crate) fn memory_source(runner: &Runner, watch: &mut BlockAnalyses, address: Address) -> u32 {
    let key = if address.is_local() { address.0 >> 44 } else { address.0 >> 21 };
    new_source(runner, watch, key, || {
        UnsetKind::Memory(runner.cx.launched.object_at(runner.cx.memory, address))
    }) | blank_flag(runner, watch, key, address)
}

/// Calls `each` for the lanes in which a stack row has unset bits. Unless `unread`, this
/// instruction becomes the source of those that have none.
pub(crate) fn read_marks(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    row: u32,
    lanes: LaneMask,
    unread: bool,
    mut each: impl FnMut(usize, Mark),
) {
    let (warp, mut first_read) = (runner.warp.number as usize, None);
    for lane in (watch.taints[warp].lanes(row) & lanes).lanes() {
        let mut mark = watch.taints[warp].get(row, lane);
        if mark.source & !COMPUTED == 0 && !unread {
            let in_memory =
                row.wrapping_sub(runner.path.base) < runner.code.function_at(runner.path.pc).memory_words;
            let kind = || if in_memory { UnsetKind::Memory(None) } else { UnsetKind::Register };
            mark.source |=
                *first_read.get_or_insert_with(|| new_source(runner, watch, in_memory.into(), kind));
        }
        each(lane, mark);
    }
}

pub(crate) fn define(runner: &Runner, watch: &mut BlockAnalyses, rows: &[RowId]) {
    let taint = &mut watch.taints[runner.warp.number as usize];
    rows.iter().for_each(|row| taint.define(runner.path.base + row.index(), runner.path.lanes));
}

/// Lanes that follow each other with one source share a finding.
pub(crate) fn used(runner: &Runner, lane: usize, mark: Mark, usage: Usage, hazards: &mut Hazards) {
    let source = lock(&runner.cx.memory.sources).get(mark.source & !COMPUTED);
    match hazards.last_mut() {
        Some((lanes, FaultKind::Hazard(Hazard::Unset { usage: known, source: same })))
            if *known == usage && std::sync::Arc::ptr_eq(same, &source) =>
        {
            *lanes |= LaneMask::only(lane);
        }
        _ => hazards.push(hazard(LaneMask::only(lane), Hazard::Unset { usage, source })),
    }
}

/// Reports unset values in the rows, which count as set from then on.
#[inline]
pub(crate) fn use_rows(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    rows: &[RowId],
    usage: Usage,
    hazards: &mut Hazards,
) {
    if watch.taints[runner.warp.number as usize].is_in_use() {
        for row in rows {
            let row = runner.path.base + row.index();
            read_marks(runner, watch, row, runner.path.lanes, false, |lane, mark| {
                used(runner, lane, mark, usage, hazards)
            });
        }
        define(runner, watch, rows);
    }
}

pub(crate) fn observe_service(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    hazards: &mut Hazards,
) {
    let call = &runner.code.calls[step.targets[0] as usize];
    let is_texture = matches!(step.kind, Kind::Service(ir::Service::Texture(_)));
    let usage = if is_texture { Usage::Address } else { Usage::Control };
    use_rows(runner, watch, &call.arguments, usage, hazards);
    define(runner, watch, &call.results);
}

pub(crate) fn follow_unset(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    access: Access,
    (touches, locals): (&[Touch], &[(usize, usize)]),
    hazards: &mut Hazards,
) {
    let (Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _)) = step.kind else {
        return;
    };
    let (warp, outs) = (runner.warp.number as usize, &step.rows.outs[..step.out_count.into()]);
    let data = &step.rows.ins[2..step.in_count.into()];
    use_rows(runner, watch, &step.rows.ins[..2], Usage::Address, hazards);
    let taint = &watch.taints[warp];
    let tainted =
        data.iter().fold(LaneMask::NONE, |all, row| all | taint.lanes(runner.path.base + row.index()))
            & runner.path.lanes;
    define(runner, watch, outs);
    if !runner.cx.launched.checks.unset {
        return;
    }
    // AMD's `printf` stores its arguments there.
    if !tainted.is_empty()
        && runner.address(step, transfer, tainted.first()).high() == ir::address::HOSTCALL_WINDOW
    {
        return use_rows(runner, watch, data, Usage::Print, hazards);
    }
    let words = usize::from(transfer.size.div_ceil(4));
    let mut visit = |watch: &mut BlockAnalyses, store, lane, offset| {
        for word in 0..words {
            let piece = Piece { store, lane, offset: offset + 4 * word as u64, size: transfer.size };
            follow_piece(runner, watch, (step, transfer), piece, word, hazards);
        }
    };
    for touch in touches {
        let (store, linear) = (touch.store(), &touch.linear);
        if tainted.is_empty() && watch.is_all_set(store) {
            continue;
        }
        // Set words are the common case, and need no marks carried.
        let (plain, sets_words) = (tainted.is_empty(), tainted.is_empty() && transfer.size >= 4);
        let rest = touch.lanes.filter(|lane| {
            let mut range = (0..words as u64).map(|word| linear.offset(lane) / 4 + word);
            match (store, access) {
                (Store::Global(bytes), Access::Write) if sets_words => {
                    (range.for_each(|word| bytes.mark(word, 0xf, 0)), false).1
                }
                (Store::Global(bytes), _) if plain => range.any(|word| bytes.unset(word) != 0),
                (Store::Shared(slot), Access::Write) if sets_words => {
                    let (marks, count) = &mut watch.shared_unset.0[slot];
                    range.for_each(|word| {
                        *count -= usize::from(std::mem::take(&mut marks[word as usize].bits) != 0)
                    });
                    false
                }
                (Store::Shared(slot), _) if plain => {
                    range.any(|word| watch.shared_unset.0[slot].0[word as usize].bits != 0)
                }
                _ => true,
            }
        });
        rest.lanes().for_each(|lane| visit(watch, store, lane, linear.offset(lane)));
    }
    for &(lane, offset) in locals {
        let taint = &watch.taints[warp];
        if tainted.contains(lane)
            || (0..words).any(|word| taint.lanes((offset / 4 + word) as u32).contains(lane))
        {
            visit(watch, Store::Local, lane, offset as u64);
        }
    }
}

fn follow_piece(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer): (&Step, Transfer),
    piece: Piece,
    word: usize,
    hazards: &mut Hazards,
) {
    let (warp, lane, base) = (runner.warp.number as usize, piece.lane, runner.path.base);
    let mut value = Mark::default();
    if !matches!(step.kind, Kind::Load(_)) {
        let row = base + step.rows.ins[2 + word].index();
        read_marks(runner, watch, row, LaneMask::only(lane), false, |_, mark| value = mark);
        value.bits &= piece.field().0 >> piece.field().1;
    }
    if !matches!(step.kind, Kind::Store(_)) {
        let mut old = watch.mark_at(warp, piece);
        if old.bits != 0 && old.source == 0 {
            old.source = memory_source(runner, watch, runner.address(step, transfer, lane));
        }
        if old.bits != 0 && runner.cx.launched.checks.strict && !matches!(piece.store, Store::Local) {
            used(runner, lane, std::mem::take(&mut old), Usage::Read, hazards);
        }
        if let Some(row) = step.rows.outs[..step.out_count.into()].get(word) {
            watch.taints[warp].set(base + row.index(), lane, old);
        }
        match step.kind {
            Kind::Load(_) => return,
            Kind::Atomic(_, AtomicOp::Exchange) => {}
            // The word's other bytes pass through such a swap as they were.
            Kind::Atomic(..) if last_word::may_be_widened(runner, step) => {
                let desired = base + step.rows.ins[3].index();
                let kept = !(runner.row(step.rows.ins[2]).0[lane] ^ runner.row(step.rows.ins[3]).0[lane]);
                value = Mark::default();
                read_marks(runner, watch, desired, LaneMask::only(lane), false, |_, mark| value = mark);
                // Another lane's swap may have set some since this one's guess.
                let bytes =
                    u32::from_le_bytes(kept.to_le_bytes().map(|byte| if byte == 0xff { byte } else { 0 }));
                value.bits &= old.bits | !bytes;
            }
            // Bits that are set one by one leave the others as they were.
            Kind::Atomic(_, AtomicOp::And | AtomicOp::Or) if !piece.is_global() => {
                let operand = runner.row(step.rows.ins[2 + word]).0[lane];
                let kept =
                    if matches!(step.kind, Kind::Atomic(_, AtomicOp::And)) { operand } else { !operand };
                value = if value.bits != 0 { value } else { Mark { bits: old.bits & kept, ..old } };
            }
            _ if old.bits | value.bits == 0 => {}
            _ => {
                value = Mark {
                    bits: u32::MAX,
                    source: if old.bits != 0 { old.source } else { value.source } | COMPUTED,
                }
            }
        }
    }
    let is_result = || piece.is_global() && !is_on_a_stack(runner, runner.address(step, transfer, lane));
    if value.bits != 0 && value.source & COMPUTED != 0 && is_result() {
        used(runner, lane, std::mem::take(&mut value), Usage::Store, hazards);
    }
    watch.set_mark_at(warp, piece, value);
}

/// The finding, if `printf` is about to read unset bytes.
pub(crate) fn printed_unset(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    place: Location,
    address: Address,
    lane: usize,
    size: u8,
) -> Option<FaultKind> {
    let located = match place {
        Location::Global(_) => {
            let region = runner.cx.regions.find(runner.cx.memory, address);
            // SAFETY: the region's object lives while the memory is borrowed.
            unsafe { region.unset.as_ref() }.map(|bytes| (Store::Global(bytes), address.0 - region.base))
        }
        Location::Shared(offset) => {
            let slot = address.shared_slot();
            Some((Store::Shared(slot), offset as u64 - u64::from(runner.cx.launched.shared[slot].0)))
        }
        Location::Local(offset) => Some((Store::Local, offset as u64)),
        Location::Argument(_) => None,
    };
    let pieces = located.into_iter().flat_map(|(store, start)| {
        (start..start + u64::from(size)).step_by(4).map(move |offset| Piece { store, lane, offset, size })
    });
    let mut hazards = Vec::new();
    if let Some(mut mark) =
        pieces.map(|piece| watch.mark_at(runner.warp.number as usize, piece)).find(|mark| mark.bits != 0)
    {
        if mark.source == 0 {
            mark.source = memory_source(runner, watch, address);
        }
        used(runner, lane, mark, Usage::Print, &mut hazards);
    }

    hazards.pop().map(|(_, fault)| fault)
}

fn pass_marks(runner: &Runner, watch: &mut BlockAnalyses, from: u32, to: u32) {
    let mut marks = smallvec::SmallVec::<[(usize, Mark); LANES]>::new();
    read_marks(runner, watch, from, runner.path.lanes, false, |lane, mark| marks.push((lane, mark)));
    let taint = &mut watch.taints[runner.warp.number as usize];
    taint.define(to, runner.path.lanes);
    marks.into_iter().for_each(|(lane, mark)| taint.set(to, lane, mark));
}

/// The path is still at its call, and the callee's frame will start at `base`.
#[inline(never)]
pub(crate) fn observe_call(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    callee: &FunctionCode,
    call: &CallRows,
    base: u32,
) {
    let _ = report::with_watch(runner, watch, |runner, watch, _| {
        let taint = &mut watch.taints[runner.warp.number as usize];
        if runner.cx.launched.checks.unset || taint.is_in_use() {
            taint.enter(callee, base, runner.path.lanes);
            for (to, argument) in (base + callee.result_words..).zip(&call.arguments) {
                pass_marks(runner, watch, runner.path.base + argument.index(), to);
            }
        }
    });
}

/// The path is back at its call.
#[inline(never)]
pub(crate) fn observe_return(runner: &mut Runner, watch: &mut BlockAnalyses, call: &CallRows, callee: Path) {
    let _ = report::with_watch(runner, watch, |runner, watch, _| {
        for (from, result) in (callee.base..).zip(&call.results) {
            pass_marks(runner, watch, from, runner.path.base + result.index());
        }
    });
}

pub(crate) fn is_on_a_stack(runner: &Runner, address: Address) -> bool {
    runner.cx.launched.teams.is_some_and(|teams| teams.is_on_a_stack(address))
}

/// A value from a mapped variable that was never written is as bad to copy as to compute with.
pub(crate) fn blank_flag(runner: &Runner, watch: &mut BlockAnalyses, key: u64, address: Address) -> u32 {
    if !runner.cx.launched.kernel.is_offloaded {
        return 0;
    }
    let flag = || if runner.cx.memory.is_blank_mapping(address) { COMPUTED } else { 0 };
    let site = sites::site(runner, watch);
    *watch.sites.sources.entry((site, !key)).or_insert_with(flag)
}
