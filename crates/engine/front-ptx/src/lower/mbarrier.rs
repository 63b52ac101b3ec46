//! Barriers in shared memory.

use ir::asynchrony::{AsyncOp, COUNT_BITS, MbarrierOp, PARITY_BIT};
use ir::{Kind, Slot, Slots, Space};
use ptx::{Operand, Type};

use super::access::{SCOPES, SPACES};
use super::copies;
use super::emit::Lowering;
use super::opcode::Opcode;
use super::refusal::{Lowered, exactly, refuse};

const WORD: Type = Type::U32;

pub(super) fn use_mbarrier(
    lowering: &mut Lowering,
    (op, ordered): (MbarrierOp, bool),
    outs: &[Slot],
    address: &[Slot],
    counts: [Slot; 2],
) {
    lowering.emit(Kind::Async(AsyncOp::Mbarrier { op, ordered }), outs, &[address, &counts].concat());
}

pub(super) fn mbarrier(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["b64", "release", "acquire"]);
    let is_narrow = op.choose(SCOPES).is_none_or(|scope| scope == ir::Scope::Block);
    if op.take("pending_count") {
        let [d, state] = exactly(operands)?;
        let state = lowering.source(state, Type::B64)?[0];
        let count = lowering.extract(state, 0, COUNT_BITS, false);
        return lowering.assign(d, WORD, &[count]);
    }
    let (space, ordered) = (op.choose(SPACES).unwrap_or(Space::Generic), !op.take("relaxed"));
    let (zero, one, none) = (lowering.constant(0), lowering.constant(1), Slots::new());
    let (kind, outs, address, counts) = match operands {
        [d, a, rest @ ..] if let Some(drops) = op.choose(&[("arrive", false), ("arrive_drop", true)]) => {
            let counts = match (rest, op.take("expect_tx")) {
                ([], false) => [one, zero],
                ([count], false) => [lowering.source(count, WORD)?[0], zero],
                ([bytes], true) => [one, lowering.source(bytes, WORD)?[0]],
                _ => return Err(refuse("it has the wrong number of operands")),
            };
            let kind = MbarrierOp::Arrive { drops, may_complete: !op.take("noComplete"), is_narrow };
            (kind, lowering.target(d, Type::B64)?, a, counts)
        }
        // A fourth operand is a hint of how long to wait.
        [d, a, phase] | [d, a, phase, _] if op.ignore(&["test_wait", "try_wait"]) => {
            let (word, bit) =
                (lowering.source(phase, WORD)?[0], if op.take("parity") { 0 } else { PARITY_BIT });
            (
                MbarrierOp::Test,
                lowering.target(d, Type::Pred)?,
                a,
                [lowering.extract(word, bit, 1, false), zero],
            )
        }
        [a, count] if op.take("init") => {
            (MbarrierOp::Init, none, a, [lowering.source(count, WORD)?[0], zero])
        }
        [a] if op.take("inval") => (MbarrierOp::Invalidate, none, a, [zero; 2]),
        [a, bytes] => {
            let complete = MbarrierOp::Complete { by_copy: false };
            let kind = op.require(&[("expect_tx", MbarrierOp::Expect), ("complete_tx", complete)])?;
            (kind, none, a, [zero, lowering.source(bytes, WORD)?[0]])
        }
        _ => return Err(refuse("this form is not supported")),
    };
    let ordered = ordered && matches!(kind, MbarrierOp::Arrive { .. } | MbarrierOp::Test);
    let address = copies::bracketed(lowering, address, space)?;
    use_mbarrier(lowering, (kind, ordered), &outs, &address, counts);
    Ok(())
}
