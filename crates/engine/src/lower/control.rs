//! Branches, calls and the stack.

use ptx::{Literal, Operand, Type};

use super::frame::is_variadic;
use super::opcode::{Opcode, words};
use super::scopes::Binding;
use super::{Ending, Lowered, Lowering, exactly, refuse, undefined};
use crate::ir::{Kind, Service, Slots};
use crate::program::Symbol;

/// The functions that the driver links in ("PTX Writer's Guide to Interoperability", system calls),
/// with the words of their parameters that matter, and of their results.
const SERVICES: &[(&str, Service, &[usize], usize)] = &[
    ("vprintf", Service::Print, &[0, 1, 2, 3], 1),
    ("__warpstep_printf", Service::PrintOpenCl, &[0, 1, 2, 3], 1),
    ("__assertfail", Service::AssertFailed, &[0, 1, 2, 3, 4, 5, 6], 0),
    ("malloc", Service::Allocate, &[0, 1], 2),
    // Every allocation is aligned to a megabyte.
    ("__cuda_syscall_aligned_malloc", Service::Allocate, &[0, 1], 2),
    ("free", Service::Free, &[0, 1], 0),
];

impl Lowering<'_> {
    pub(super) fn return_kind(&self) -> Kind {
        if self.program.function(self.item).is_kernel { Kind::Exit } else { Kind::Return }
    }

    pub(super) fn transfer(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        op.ignore(&["uni"]);
        self.ending = Some(match (op.name, operands) {
            ("bra", [Operand::Name(label)]) => Ending::jump(self.scopes.target(label)?),
            ("brx", [index, Operand::Name(table)]) if op.take("idx") => {
                let targets = self.scopes.table(table)?.iter().map(|label| self.scopes.target(label));
                let targets = targets.collect::<Lowered<_>>()?;
                Ending { kind: Kind::Switch, ins: self.source(index, Type::U32)?, targets }
            }
            ("ret", []) => Ending::plain(self.return_kind()),
            ("exit", []) => Ending::plain(Kind::Exit),
            ("trap" | "brkpt", []) => Ending::plain(Kind::Trap),
            _ => return Err(refuse("this form of operand is not supported")),
        });
        Ok(())
    }

    pub(super) fn call(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        op.ignore(&["uni"]);
        let (results, rest) = match operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            _ => (&[][..], operands),
        };
        let (name, arguments) = match rest {
            [Operand::Name(name), Operand::List(arguments), ..] => (name, &arguments[..]),
            [Operand::Name(name), ..] => (name, &[][..]),
            _ => return Err(refuse("it names no function")),
        };
        if self.register(name).is_some() {
            let address = self.source(&rest[0], Type::U64)?;
            let (outs, ins) = (self.passed(results, &[], false)?, self.passed(arguments, &[], true)?);
            self.emit(Kind::CallIndirect, &outs, &[address, ins].concat());
            return Ok(());
        }
        let Some(Symbol::Function(item)) = self.program.symbol(self.item.module, name) else {
            return Err(refuse(format!("{name} is not a function")));
        };
        let callee = self.program.function(item);
        let (outs, ins) =
            (self.passed(results, &callee.returns, false)?, self.passed(arguments, &callee.params, true)?);
        if callee.is_kernel {
            return Err(refuse(format!("{name} is a kernel")));
        }
        if !callee.is_defined {
            return self.elementary(name, &outs, &ins).unwrap_or_else(|| self.service(name, outs, &ins));
        }
        let number = self.tables.callee(item);
        self.emit(Kind::Call(number), &outs, &ins);
        Ok(())
    }

    fn service(&mut self, name: &str, outs: Slots, ins: &Slots) -> Lowered {
        if name.starts_with("cudaLaunchDevice") || name.starts_with("__cudaCDP") {
            return Err(refuse(format!("it calls {name}, and dynamic parallelism is not supported")));
        }
        let &(_, service, used, results) =
            SERVICES.iter().find(|entry| entry.0 == name).ok_or_else(|| undefined(name))?;
        let ins: Option<Slots> = used.iter().map(|&word| ins.get(word).copied()).collect();
        let ins = ins
            .filter(|_| outs.is_empty() || outs.len() == results)
            .ok_or_else(|| refuse(format!("{name} is declared with the wrong signature")))?;
        self.emit(Kind::Service(service), &outs, &ins);
        Ok(())
    }

    /// The words of a call's arguments or results. `declared` gives constants their types.
    fn passed(&mut self, operands: &[Operand], declared: &[ptx::Variable], inputs: bool) -> Lowered<Slots> {
        let mut slots = Slots::new();
        for (index, operand) in operands.iter().enumerate() {
            let binding = if let Operand::Name(name) = operand { self.binding(name) } else { None };
            match (binding, declared.get(index)) {
                (Some(Binding::Frame(pointer)), Some(parameter)) if is_variadic(parameter) => {
                    slots.extend(self.frame_address(pointer));
                }
                (Some(Binding::Frame(pointer)), _) => {
                    slots.extend(self.frame.words_of(pointer).map(|word| self.frame_word(word)));
                }
                (Some(Binding::Register { slots: register, .. }), _) => slots.extend(register),
                (_, Some(parameter)) if inputs => slots.extend(self.source(operand, parameter.ty)?),
                (_, Some(result))
                    if *operand == Operand::Name("_".into()) && result.dimensions.is_empty() =>
                {
                    slots.extend(self.temporaries(words(result.ty)));
                }
                _ => return Err(refuse("this form of argument is not supported")),
            }
        }
        if declared.get(operands.len()).is_some_and(is_variadic) {
            slots.extend(self.constant_words(0, 2));
        }
        Ok(slots)
    }

    pub(super) fn stack(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        let ty = op.require(&[("u64", Type::U64)])?;
        match (op.name, operands) {
            ("alloca", [_, _]) => self.apply(Kind::GrowStack { align: 8 }, operands, ty, &[ty]),
            ("alloca", [_, _, Operand::Literal(Literal::Int(align @ 1..=0x80_0000))]) => {
                self.apply(Kind::GrowStack { align: *align as u32 }, &operands[..2], ty, &[ty])
            }
            ("stacksave", _) => self.apply(Kind::SaveStack, operands, ty, &[]),
            ("stackrestore", _) => {
                let [top] = exactly(operands)?;
                let top = self.source(top, ty)?;
                self.emit(Kind::RestoreStack, &[], &top);
                Ok(())
            }
            _ => Err(refuse("this form of operand is not supported")),
        }
    }
}
