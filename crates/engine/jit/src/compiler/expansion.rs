//! Gives a formula's lines registers, and emits them for each part of a row.

use ir::operation::Rounding;
use smallvec::SmallVec;

use super::banks::row_place;
use super::formula::{Formula, Value};
use super::state::Compiler;
use crate::masm::{Address, Input, Label, Test, Vector, VectorOp};

/// What becomes of a value.
#[derive(Clone, Copy)]
pub enum Sink {
    /// One that this step has reserved.
    Bank(usize),
    Row(Address),
    /// It is uniform, as all that the formula gives must then be.
    Word(Address),
    /// The set of lanes that pass the test, with this second operand.
    Lanes(Test, Value, Address),
    /// A jump if any lane has one of these bits.
    IfAny(u32, Label),
    /// A jump if any lane is above the word there.
    IfAbove(Address, Label),
}

/// The lines that some values need, in an order that keeps few alive, and their temporaries.
pub struct Plan {
    order: Vec<usize>,
    /// By line.
    temporary: Vec<usize>,
    pub temporaries: usize,
}

impl Plan {
    pub fn new(formula: &Formula, wanted: &[Value]) -> Plan {
        fn visit(formula: &Formula, value: Value, reads: &mut [u32], order: &mut Vec<usize>) {
            let Value::Result(line) = value else { return };
            reads[line] += 1;
            if reads[line] == 1 {
                formula.lines[line].inputs.iter().for_each(|&input| visit(formula, input, reads, order));
                order.push(line);
            }
        }
        let (mut reads, mut order) = (vec![0; formula.lines.len()], Vec::new());
        wanted.iter().for_each(|&value| visit(formula, value, &mut reads, &mut order));
        let (mut temporary, mut busy, mut temporaries) = (vec![0; formula.lines.len()], 0u64, 0);
        for &index in &order {
            let (line, before) = (&formula.lines[index], busy);
            for input in &line.inputs {
                if let Value::Result(earlier) = *input {
                    reads[earlier] -= 1;
                    busy &= !(u64::from(reads[earlier] == 0) << temporary[earlier]);
                }
            }
            temporary[index] =
                (if line.op == VectorOp::Pick { before } else { busy }).trailing_ones() as usize;
            (busy, temporaries) = (busy | 1 << temporary[index], temporaries.max(temporary[index] + 1));
        }
        Plan { order, temporary, temporaries }
    }
}

impl Compiler<'_> {
    /// Of a value that is no line's result.
    pub fn input(&self, value: Value, part: usize) -> Input {
        match value {
            Value::Row(row) => match self.bank_of(row) {
                Some(bank) => Input::Register(self.vector(bank, part)),
                None => Input::Memory(self.part_place(row_place(row), part)),
            },
            Value::At(row) => Input::Memory(self.part_place(row, part)),
            Value::Same(input) => input,
            Value::Result(_) => unreachable!("it is in a temporary"),
        }
    }

    /// It evicts banks if it needs more temporaries than the step has reserved.
    pub fn expand(&mut self, formula: &mut Formula, sinks: &[(Value, Sink)]) {
        let (mut sinks, mut wanted) = (SmallVec::<[_; 4]>::from_slice(sinks), SmallVec::<[Value; 4]>::new());
        for (value, sink) in &mut sinks {
            match *sink {
                Sink::Bank(_) => *value = formula.computed(*value),
                Sink::Lanes(_, other, _) => wanted.push(other),
                _ => {}
            }
            wanted.push(*value);
        }
        let plan = Plan::new(formula, &wanted);
        let folds =
            sinks.iter().filter(|(_, sink)| matches!(sink, Sink::IfAny(..) | Sink::IfAbove(..))).count();
        self.reserve_temporaries(plan.temporaries + folds);
        let direct = self.direct_results(formula, &plan, &sinks);
        let totals: SmallVec<[Vector; 4]> = self.temporaries[plan.temporaries..][..folds].into();

        if formula.rounding != Rounding::NearestEven {
            self.masm.set_rounding(formula.rounding);
        }
        for part in 0..if matches!(sinks[0].1, Sink::Word(_)) { 1 } else { self.parts() } {
            let register = |this: &Self, line: usize| match direct.iter().find(|direct| direct.0 == line) {
                Some(&(_, bank)) => this.vector(bank, part),
                None => this.temporaries[plan.temporary[line]],
            };
            let input = |this: &Self, value| match value {
                Value::Result(line) => Input::Register(register(this, line)),
                _ => this.input(value, part),
            };
            for &index in &plan.order {
                let line = &formula.lines[index];
                let inputs: SmallVec<[Input; 4]> =
                    line.inputs.iter().map(|&value| input(self, value)).collect();
                self.masm.compute(line.op, part, register(self, index), &inputs);
            }
            let mut totals = totals.iter();
            for &(value, sink) in &sinks {
                let value = input(self, value);
                match sink {
                    Sink::Bank(bank) => {
                        self.masm.compute(VectorOp::Move, part, self.vector(bank, part), &[value])
                    }
                    Sink::Row(row) => self.masm.store_line(4, self.part_place(row, part), value, None),
                    Sink::Word(to) => self.masm.store_first(to, value),
                    Sink::Lanes(test, other, to) => {
                        self.masm.test_lanes(test, part, [value, input(self, other)], to)
                    }
                    Sink::IfAny(..) | Sink::IfAbove(..) => {
                        let total = *totals.next().expect("each has a temporary");
                        let op = if let Sink::IfAny(..) = sink {
                            VectorOp::Or
                        } else {
                            VectorOp::Max { signed: false }
                        };
                        match part {
                            0 => self.masm.compute(VectorOp::Move, part, total, &[value]),
                            _ => self.masm.compute(op, part, total, &[Input::Register(total), value]),
                        }
                    }
                }
            }
        }
        if formula.rounding != Rounding::NearestEven {
            self.masm.set_rounding(Rounding::NearestEven);
        }
        let mut totals = totals.into_iter().map(Input::Register);
        for (_, sink) in sinks {
            let mut total = || totals.next().expect("each has a temporary");
            match sink {
                Sink::IfAny(bits, label) => {
                    self.masm.jump_if_any(Test::Overlap, [total(), Input::word(bits)], label)
                }
                Sink::IfAbove(bound, label) => {
                    self.masm.jump_if_any(Test::Less { signed: false }, [Input::Splat(bound), total()], label)
                }
                _ => {}
            }
        }
    }

    /// The lines that can write straight to their banks, since nothing later reads what those hold now.
    fn direct_results(
        &self,
        formula: &Formula,
        plan: &Plan,
        sinks: &[(Value, Sink)],
    ) -> SmallVec<[(usize, usize); 2]> {
        let direct = |&(value, sink): &(Value, Sink)| {
            let (Value::Result(line), Sink::Bank(bank)) = (value, sink) else { return None };
            let later = plan.order.iter().skip_while(|&&index| index != line).skip(1);
            let mut reads =
                later.flat_map(|&index| &formula.lines[index].inputs).chain(sinks.iter().map(|sink| &sink.0));
            let held = self.banks[bank].map(|bank| Value::Row(bank.row));
            (!reads.any(|&read| Some(read) == held)).then_some((line, bank))
        };
        sinks.iter().filter_map(direct).collect()
    }
}
