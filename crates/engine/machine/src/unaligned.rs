//! Loads and stores that aren't aligned to their size, which AMD's GPUs allow.
//!
//! Everything else in the engine counts on alignment. So such a step runs, and is observed, as several smaller ones.

use ir::code::{Quick, Step};
use ir::simd::{Operands, Portable, Row};
use ir::{Kind, Transfer};

use crate::observer::Observer;
use crate::runner::{Flow, Runner};

/// `None` if the step can run as it is.
#[inline(never)]
pub(crate) fn in_pieces(runner: &mut Runner, observer: &mut impl Observer, step: &Step) -> Option<Flow> {
    let (Kind::Load(transfer) | Kind::Store(transfer)) = step.kind else { return None };
    let (lows, active) = (&runner.row(step.rows.ins[0]).0, &runner.warp.active.row.0);
    let bits =
        lows.iter().zip(active).fold(0, |all, (low, on)| all | low.wrapping_add_signed(transfer.offset) & on);
    if bits & u32::from(transfer.size - 1) == 0 {
        return None;
    }
    let window = *runner.cx.regions.windows(runner.code).at(step.window() as u32);
    let unit = if bits & 3 == 0 { 4 } else { 1 };
    let flow = (0..transfer.size.div_ceil(4))
        .try_for_each(|word| one_word(runner, observer, (step, transfer), word, unit));
    runner.cx.regions.windows(runner.code).replace(step, window);
    Some(flow.err().unwrap_or(Flow::Next))
}

fn one_word(
    runner: &mut Runner,
    observer: &mut impl Observer,
    (step, transfer): (&Step, Transfer),
    word: u8,
    unit: u8,
) -> Result<(), Flow> {
    let (is_load, [low, high, ..]) = (step.out_count > 0, step.rows.ins);
    let row = if is_load { step.rows.outs[usize::from(word)] } else { step.rows.ins[2 + usize::from(word)] };
    let mut whole = if is_load { Row::ZERO } else { *runner.row(row) };
    for byte in (0..transfer.size.min(4)).step_by(unit.into()) {
        let transfer =
            Transfer { size: unit, offset: transfer.offset + i32::from(4 * word + byte), ..transfer };
        let piece = Step {
            routine: None,
            rows: Operands { outs: [row; 4], ins: [low, high, row, row, row, row] },
            kind: if is_load { Kind::Load(transfer) } else { Kind::Store(transfer) },
            quick: Quick::No,
            out_count: is_load.into(),
            in_count: if is_load { 2 } else { 3 },
            targets: step.targets,
        };
        runner.cx.regions.windows(runner.code).forget(step);
        if !is_load {
            runner.set(row, &Row(whole.0.map(|word| word >> (8 * byte))));
        }
        let flow = match observer.before_step(runner, Portable, &piece) {
            Err(stopped) => stopped,
            Ok(()) if is_load => runner.load(observer, Portable, &piece, transfer),
            Ok(()) => runner.store(observer, Portable, &piece, transfer),
        };
        if is_load {
            whole = Row::from_fn(|lane| whole.0[lane] | runner.row(row).0[lane] << (8 * byte));
        }
        runner.set(row, &whole);
        if !matches!(flow, Flow::Next) {
            return Err(flow);
        }
    }
    Ok(())
}
