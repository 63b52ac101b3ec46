//! The form that values take where flows of control meet, and which rows a loop keeps in registers.

use ir::Kind;
use ir::code::{Pc, Step};
use ir::operation::{Format, Number, Operation};
use ir::simd::RowId;
use rustc_hash::FxHashMap;

use super::banks::row_place;
use super::state::{Bank, Banks, Compiler, Start, Values, may_start_region};
use super::wides;
use crate::masm::{Input, VectorOp, Width};
use crate::region::Reason;

/// A longer loop gains too little.
const LONGEST_LOOP: Pc = 600;

/// Goes to the start of a run.
pub fn edge(compiler: &mut Compiler, target: Pc) {
    let (live, step) = (compiler.job.liveness.at_start(target), &compiler.job.code.steps[target as usize]);
    compiler.values.known.retain(|&row, _| live.contains(row));
    compiler.drop_banks(|compiler, row| !live.contains(row) && !compiler.others_need(row));
    let stays = may_start_region(step) || compiler.parks_at(step) && compiler.values.whole;
    if compiler.reach.contains(&target) && stays {
        enter(compiler, target);
    } else {
        let from = std::mem::replace(&mut compiler.pc, target);
        compiler.leave(if may_start_region(step) { Reason::Edge } else { Reason::Step });
        compiler.pc = from;
    }
}

/// Brings the values to the form that the code at `pc` expects, and jumps there.
pub fn enter(compiler: &mut Compiler, pc: Pc) {
    let start = Start { is_partial: !compiler.values.whole, pc };
    let before = compiler.starts.get(&start).cloned();
    let mut common = before.as_ref().map_or(&compiler.values, |before| &before.0).meet(&compiler.values);
    for (row, known) in compiler.values.known.clone() {
        match (known.shape, common.known.get(&row).map(|common| common.shape)) {
            (_, None) => compiler.store_row(row),
            (ours, Some(theirs)) if !ours.is_at_home() && theirs.is_at_home() => {
                let (home, scalar) = (compiler.home_place(row), compiler.scalar(row));
                compiler.masm.store(Width::Word, home, scalar);
                common.overwrite_home(row);
            }
            _ => {}
        }
    }
    // A change outdates the jumps there that have been compiled.
    let is_relied_on = compiler.pass.labels.contains_key(&start);
    compiler.unsettled |= is_relied_on && before.as_ref().is_some_and(|before| before.0 != common);
    compiler.pass.ahead.extend(Some(start).filter(|_| !is_relied_on));
    // The first jump there chooses the banks.
    let banks = match before {
        Some((_, banks)) if is_relied_on => banks,
        _ => banks_for_loop(compiler, pc, &common).unwrap_or(compiler.banks),
    };
    conform(compiler, &banks);
    compiler.starts.insert(start, (common, banks));
    let label = compiler.label_of(start);
    compiler.masm.jump(label);
}

fn gives_double(step: &Step) -> bool {
    matches!(
        step.kind,
        Kind::Compute(
            Operation::Float(_, Format::Double, _)
                | Operation::Convert { to: Number::Float(Format::Double), .. }
        )
    )
}

/// Whether there are banks enough to keep doubles interleaved.
pub fn pairs_doubles(compiler: &Compiler) -> bool {
    compiler.bank_count() >= 12
}

/// The rows that an innermost loop uses most, if `head` starts a loop.
fn banks_for_loop(compiler: &Compiler, head: Pc, values: &Values) -> Option<Banks> {
    let (code, liveness, mut banks) = (compiler.job.code, compiler.job.liveness, Banks::default());
    let end = liveness.end_of_loop(head)?;
    let keeps_banks = |pc: Pc| match code.steps[pc as usize].kind {
        _ if pc != head && liveness.end_of_loop(pc).is_some() => false,
        Kind::Load(transfer) | Kind::Store(transfer) => !transfer.strong,
        kind => matches!(kind, Kind::Compute(_) | Kind::Collective(_) | Kind::Jump | Kind::Branch),
    };
    if end - head > LONGEST_LOOP || !(head..=end).all(keeps_banks) {
        return Some(banks);
    }
    // Each row's worth, whether it is written, and its pair if it is last written as part of a double.
    let mut rows = FxHashMap::<RowId, (u32, Bank)>::default();
    let steps = &code.steps[head as usize..=end as usize];
    for (index, step) in steps.iter().enumerate() {
        let pair_behind = |row| rows.get(&row)?.1.pair;
        // The two words of a copy are two steps.
        let copied = steps[index.saturating_sub(1)..=index].as_array().and_then(|both: &[Step; 2]| {
            let sources = both.each_ref().map(|step| step.rows.ins[0]);
            let are_copies = both.iter().all(|step| step.kind == Kind::Compute(Operation::Copy));
            (are_copies && pair_behind(sources[0]) == Some(sources))
                .then(|| both.each_ref().map(|it| it.rows.outs[0]))
        });
        let has_pair = code.operands(step).any(|row| pair_behind(row).is_some());
        let mut count = |row, worth| {
            rows.entry(row).or_insert((0, Bank { row, is_dirty: false, pair: None })).0 += worth;
        };
        code.operands(step).for_each(|row| count(row, 1));
        code.results(step).for_each(|row| count(row, 4));
        let gives_wide =
            matches!(step.kind, Kind::Compute(operation) if wides::interleaves(operation, has_pair));
        let pair = ((gives_double(step) || gives_wide && compiler.file.has_wides) && pairs_doubles(compiler))
            .then(|| [step.rows.outs[0], step.rows.outs[1]]);
        let pair = pair.or(copied);
        for row in code.results(step).chain(copied.into_iter().flatten()) {
            rows.entry(row).and_modify(|it| it.1 = Bank { row, is_dirty: true, pair });
        }
    }
    let others_need = |row| values.waiting.keys().any(|&pc| liveness.at_start(pc).contains(row));
    let is_vector = |row| !values.known.contains_key(&row) && !compiler.fixed.contains_key(&row);
    let is_wanted = |bank: &Bank| {
        liveness.at_start(head).contains(bank.row) && is_vector(bank.row)
            || bank.is_dirty && others_need(bank.row)
    };
    let mut wanted: Vec<(u32, Bank)> = rows.into_values().filter(|(_, bank)| is_wanted(bank)).collect();
    wanted.sort_by_key(|&(worth, bank)| (u32::MAX - worth, bank.row));
    wanted.truncate(compiler.bank_count() * 3 / 4);
    let is_pair = |pair: &[RowId; 2]| {
        pair.iter().all(|&row| {
            !others_need(row) && wanted.iter().any(|(_, it)| it.row == row && it.pair == Some(*pair))
        })
    };
    // Those that are in banks already stay where they are.
    let (staying, coming): (Vec<Bank>, Vec<Bank>) = wanted
        .iter()
        .map(|&(_, bank)| Bank { pair: bank.pair.filter(is_pair), ..bank })
        .partition(|bank| compiler.bank_of(bank.row).is_some());
    for bank in staying.into_iter().chain(coming) {
        let index = compiler.bank_of(bank.row).or_else(|| banks.iter().position(Option::is_none))?;
        banks[index] = Some(Bank {
            is_dirty: bank.is_dirty
                || compiler.banks[index].is_some_and(|it| it.row == bank.row && it.is_dirty),
            ..bank
        });
    }
    Some(banks)
}

/// Stores, moves and loads rows until the banks are these.
fn conform(compiler: &mut Compiler, wanted: &Banks) {
    let place_of = |row| wanted.iter().position(|bank| bank.is_some_and(|bank| bank.row == row));
    for index in 0..wanted.len() {
        let Some(Bank { row, pair, .. }) = compiler.banks[index] else { continue };
        match place_of(row).and_then(|place| wanted[place]) {
            None => compiler.evict(index),
            Some(Bank { is_dirty: false, .. }) => compiler.flush(index),
            Some(bank) if bank.pair != pair => compiler.unpair(row),
            Some(_) => {}
        }
    }
    let misplaced = |compiler: &Compiler, index: usize| {
        place_of(compiler.banks[index]?.row).filter(|&place| place != index).map(|place| (index, place))
    };
    while let Some((from, to)) = (0..wanted.len())
        .filter_map(|index| misplaced(compiler, index))
        .min_by_key(|&(_, to)| compiler.banks[to].is_some())
    {
        for part in 0..compiler.parts() {
            let (ours, theirs, spare) =
                (compiler.vector(from, part), compiler.vector(to, part), compiler.temporaries[0]);
            let swap = [(spare, theirs), (theirs, ours), (ours, spare)];
            for &(to, from) in if compiler.banks[to].is_some() { &swap[..] } else { &swap[1..2] } {
                compiler.masm.compute(VectorOp::Move, part, to, &[Input::Register(from)]);
            }
        }
        compiler.banks.swap(from, to);
    }
    for (index, bank) in wanted.iter().enumerate() {
        if let (Some(Bank { row, .. }), None) = (*bank, compiler.banks[index]) {
            compiler.fill_bank(index, row_place(row));
            compiler.banks[index] = Some(Bank { row, is_dirty: false, pair: None });
        }
    }
    for pair in wanted.iter().flatten().filter_map(|bank| bank.pair) {
        if compiler.pair_of(pair[0]).is_none() {
            compiler.set_paired(pair, true);
        }
    }
}
