//! Barriers in shared memory.

use ptx::{Operand, Type};

use super::access::{SCOPES, SPACES};
use super::opcode::Opcode;
use super::{Lowered, Lowering, exactly, refuse};
use crate::Space;
use crate::asynchrony::{AsyncOp, COUNT_BITS, MbarrierOp, PARITY_BIT};
use crate::ir::{Kind, Slot, Slots};

const WORD: Type = Type::U32;

impl Lowering<'_> {
    pub(super) fn use_mbarrier(
        &mut self,
        (op, ordered): (MbarrierOp, bool),
        outs: &[Slot],
        address: &[Slot],
        counts: [Slot; 2],
    ) {
        self.emit(Kind::Async(AsyncOp::Mbarrier { op, ordered }), outs, &[address, &counts].concat());
    }

    pub(super) fn mbarrier(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        op.ignore(&["b64", "release", "acquire"]);
        // Libraries signal other blocks with the default scope, which is the block's, so none is checked.
        op.choose(SCOPES);
        if op.take("pending_count") {
            let [d, state] = exactly(operands)?;
            let state = self.source(state, Type::B64)?[0];
            let count = self.extract(state, 0, COUNT_BITS, false);
            return self.assign(d, WORD, &[count]);
        }
        let (space, ordered) = (op.choose(SPACES).unwrap_or(Space::Generic), !op.take("relaxed"));
        let (zero, one, none) = (self.constant(0), self.constant(1), Slots::new());
        let (kind, outs, address, counts) = match operands {
            [d, a, rest @ ..] if let Some(drops) = op.choose(&[("arrive", false), ("arrive_drop", true)]) => {
                let counts = match (rest, op.take("expect_tx")) {
                    ([], false) => [one, zero],
                    ([count], false) => [self.source(count, WORD)?[0], zero],
                    ([bytes], true) => [one, self.source(bytes, WORD)?[0]],
                    _ => return Err(refuse("it has the wrong number of operands")),
                };
                let kind = MbarrierOp::Arrive { drops, may_complete: !op.take("noComplete") };
                (kind, self.target(d, Type::B64)?, a, counts)
            }
            // A fourth operand is a hint of how long to wait.
            [d, a, phase] | [d, a, phase, _] if op.ignore(&["test_wait", "try_wait"]) => {
                let (word, bit) =
                    (self.source(phase, WORD)?[0], if op.take("parity") { 0 } else { PARITY_BIT });
                (MbarrierOp::Test, self.target(d, Type::Pred)?, a, [self.extract(word, bit, 1, false), zero])
            }
            [a, count] if op.take("init") => {
                (MbarrierOp::Init, none, a, [self.source(count, WORD)?[0], zero])
            }
            [a] if op.take("inval") => (MbarrierOp::Invalidate, none, a, [zero; 2]),
            [a, bytes] => {
                let complete = MbarrierOp::Complete { by_copy: false };
                let kind = op.require(&[("expect_tx", MbarrierOp::Expect), ("complete_tx", complete)])?;
                (kind, none, a, [zero, self.source(bytes, WORD)?[0]])
            }
            _ => return Err(refuse("this form is not supported")),
        };
        let ordered = ordered && matches!(kind, MbarrierOp::Arrive { .. } | MbarrierOp::Test);
        let address = self.bracketed(address, space)?;
        self.use_mbarrier((kind, ordered), &outs, &address, counts);
        Ok(())
    }
}
