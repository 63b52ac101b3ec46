//! Control flow, and instructions on general registers.

use iced_x86::Code::{self, *};
use iced_x86::Register as Reg;

use super::listing::{Assembler, Held, Line, OWN, Operand, emit, wide, word};
use crate::masm::{
    Address, Comparison, Condition, Label, Register, Scalar, ScalarAssembler, ScalarOp, Text, Width,
};

/// A function must preserve these. The last only aligns the stack for calls.
const SAVED: [Reg; 7] = [Reg::RBX, Reg::RBP, Reg::R12, Reg::R13, Reg::R14, Reg::R15, OWN];

/// An instruction's forms for words and for wide numbers: from memory, to memory, and with a number.
type Forms = [[Code; 3]; 2];
const ADD: Forms =
    [[Add_r32_rm32, Add_rm32_r32, Add_rm32_imm32], [Add_r64_rm64, Add_rm64_r64, Add_rm64_imm32]];
const SUB: Forms =
    [[Sub_r32_rm32, Sub_rm32_r32, Sub_rm32_imm32], [Sub_r64_rm64, Sub_rm64_r64, Sub_rm64_imm32]];
const AND: Forms =
    [[And_r32_rm32, And_rm32_r32, And_rm32_imm32], [And_r64_rm64, And_rm64_r64, And_rm64_imm32]];
const OR: Forms = [[Or_r32_rm32, Or_rm32_r32, Or_rm32_imm32], [Or_r64_rm64, Or_rm64_r64, Or_rm64_imm32]];
const XOR: Forms =
    [[Xor_r32_rm32, Xor_rm32_r32, Xor_rm32_imm32], [Xor_r64_rm64, Xor_rm64_r64, Xor_rm64_imm32]];
const MOVE: Forms =
    [[Mov_r32_rm32, Mov_rm32_r32, Mov_rm32_imm32], [Mov_r64_rm64, Mov_rm64_r64, Mov_rm64_imm32]];
const COMPARE: Forms =
    [[Cmp_r32_rm32, Cmp_rm32_r32, Cmp_rm32_imm32], [Cmp_r64_rm64, Cmp_rm64_r64, Cmp_rm64_imm32]];
const TEST: Forms = [[INVALID, Test_rm32_r32, Test_rm32_imm32], [INVALID, Test_rm64_r64, Test_rm64_imm32]];

fn sized(register: Reg, width: Width) -> Reg {
    let number = register as u32 - Reg::RAX as u32;
    match width {
        // The four high bytes come between.
        Width::Byte => Reg::AL + if number < 4 { number } else { number + 4 },
        Width::Half => Reg::AX + number,
        Width::Word => word(register),
        Width::Wide => register,
    }
}

/// Its jump, its byte of 0 or 1, and its move.
fn conditional(condition: Condition) -> [Code; 3] {
    match condition {
        Condition::Equal | Condition::Disjoint => [Je_rel32_64, Sete_rm8, Cmove_r32_rm32],
        Condition::Unequal | Condition::Overlap => [Jne_rel32_64, Setne_rm8, Cmovne_r32_rm32],
        Condition::Less { signed: true } => [Jl_rel32_64, Setl_rm8, Cmovl_r32_rm32],
        Condition::Less { signed: false } => [Jb_rel32_64, Setb_rm8, Cmovb_r32_rm32],
        Condition::AtMost { signed: true } => [Jle_rel32_64, Setle_rm8, Cmovle_r32_rm32],
        Condition::AtMost { signed: false } => [Jbe_rel32_64, Setbe_rm8, Cmovbe_r32_rm32],
        Condition::Greater { signed: true } => [Jg_rel32_64, Setg_rm8, Cmovg_r32_rm32],
        Condition::Greater { signed: false } => [Ja_rel32_64, Seta_rm8, Cmova_r32_rm32],
        Condition::AtLeast { signed: true } => [Jge_rel32_64, Setge_rm8, Cmovge_r32_rm32],
        Condition::AtLeast { signed: false } => [Jae_rel32_64, Setae_rm8, Cmovae_r32_rm32],
    }
}

fn operand(scalar: Scalar, width: Width) -> Operand {
    match scalar {
        Scalar::Register(register) => sized(wide(register), width).into(),
        Scalar::Memory(address) => address.into(),
        Scalar::Number(number) => Operand::Number(number),
    }
}

impl<E> Assembler<E> {
    /// It leaves the flags alone.
    fn load_into(&mut self, width: Width, to: Reg, from: Scalar) {
        match (width, operand(from, width)) {
            (Width::Wide, Operand::Number(number)) if u32::try_from(number).is_err() => {
                emit!(self, Mov_r64_imm64, to, Operand::Number(number))
            }
            (_, number @ Operand::Number(_)) => emit!(self, Mov_r32_imm32, word(to), number),
            (Width::Byte, from) => emit!(self, Movzx_r32_rm8, word(to), from),
            (Width::Half, from) => emit!(self, Movzx_r32_rm16, word(to), from),
            (Width::Word, from) => emit!(self, Mov_r32_rm32, word(to), from),
            (Width::Wide, from) => emit!(self, Mov_r64_rm64, to, from),
        };
    }

    fn in_register(&mut self, width: Width, scalar: Scalar) -> Operand {
        if let Scalar::Register(_) = scalar {
            return operand(scalar, width);
        }
        self.load_into(width, OWN, scalar);
        sized(OWN, width).into()
    }

    fn not_a_number(&mut self, width: Width, scalar: Scalar) -> Operand {
        if let Scalar::Number(_) = scalar { self.in_register(width, scalar) } else { operand(scalar, width) }
    }

    fn binary(&mut self, forms: &Forms, width: Width, first: Operand, second: Scalar) {
        let [from_memory, to_memory, with_number] = forms[usize::from(width == Width::Wide)];
        let (code, second) = match (first, second) {
            (_, Scalar::Number(number)) if width != Width::Wide || i32::try_from(number).is_ok() => {
                (with_number, Operand::Number(number))
            }
            (Operand::Register(_), Scalar::Memory(address)) if from_memory == INVALID => {
                self.push(to_memory, &[address.into(), first]);
                return;
            }
            (Operand::Register(_), Scalar::Memory(address)) => (from_memory, address.into()),
            _ => (to_memory, self.in_register(width, second)),
        };
        self.push(code, &[first, second]);
    }

    /// Sets the flags. At most one operand may be a number that is no signed word.
    fn compare(&mut self, (condition, width, first, second): Comparison) -> [Code; 3] {
        let forms =
            if matches!(condition, Condition::Overlap | Condition::Disjoint) { &TEST } else { &COMPARE };
        let first = self.not_a_number(width, first);
        self.binary(forms, width, first, second);
        conditional(condition)
    }

    fn shift(&mut self, codes: [[Code; 2]; 2], width: Width, to: Operand, by: Scalar) {
        let [fixed, varying] = codes[usize::from(width == Width::Wide)];
        match by {
            Scalar::Number(by) => self.push(fixed, &[to, Operand::Number(by)]),
            _ => {
                let by = self.in_register(width, by);
                self.push(varying, &[to, to, by])
            }
        };
    }
}

impl<E> ScalarAssembler for Assembler<E> {
    fn label(&mut self) -> Label {
        self.new_label()
    }

    fn bind(&mut self, label: Label) {
        self.held = Held::default();
        self.add(Line::Label(label));
    }

    fn keep(&mut self, label: Label) {
        self.kept.push(label);
    }

    fn begin_aside(&mut self) {
        self.go_aside();
    }

    fn end_aside(&mut self) {
        self.come_back();
    }

    fn constant(&mut self, words: &[u32]) -> Address {
        self.place_constant(words)
    }

    fn finish(&mut self) -> Option<Text> {
        self.encode()
    }

    fn begin_function(&mut self) {
        emit!(self, Mov_r64_rm64, Reg::RAX, Reg::RDI);
        SAVED.into_iter().for_each(|saved| _ = emit!(self, Push_r64, saved));
    }

    fn end_function(&mut self) {
        SAVED.into_iter().rev().for_each(|saved| _ = emit!(self, Pop_r64, saved));
        emit!(self, VEX_Vzeroupper);
        emit!(self, Retnq);
    }

    fn call(&mut self, mut function: Scalar) {
        self.held = Held::default();
        emit!(self, VEX_Vzeroupper);
        emit!(self, Mov_r64_rm64, Reg::RDI, Reg::RAX);
        if let Scalar::Number(_) = function {
            self.load(Width::Wide, Register::A, std::mem::replace(&mut function, Register::A.into()));
        }
        emit!(self, Call_rm64, operand(function, Width::Wide));
    }

    fn jump(&mut self, label: Label) {
        self.add(Line::Jump(Jmp_rel32_64, label));
    }

    fn jump_if(&mut self, comparison: Comparison, label: Label) {
        let [jump, ..] = self.compare(comparison);
        self.add(Line::Jump(jump, label));
    }

    fn jump_through(&mut self, pointer: Address) {
        emit!(self, Jmp_rm64, pointer);
    }

    fn store_label(&mut self, to: Address, label: Label) {
        self.add(Line::AddressOf(label));
        emit!(self, Mov_rm64_r64, to, OWN);
    }

    fn load(&mut self, width: Width, to: Register, from: Scalar) {
        let just_stored = self.just_stored.filter(|&(at, _)| (width, from) == (Width::Word, at.into()));
        match just_stored {
            Some((_, register)) => self.load_into(width, wide(to), register.into()),
            None => self.load_into(width, wide(to), from),
        }
    }

    fn store(&mut self, width: Width, to: Address, from: Scalar) {
        self.outdate(to);
        let code = match width {
            Width::Byte => Mov_rm8_r8,
            Width::Half => Mov_rm16_r16,
            _ => {
                self.binary(&MOVE, width, to.into(), from);
                self.just_stored =
                    if let Scalar::Register(register) = from { Some((to, register)) } else { None };
                return;
            }
        };
        let from = self.in_register(width, from);
        self.push(code, &[to.into(), from]);
    }

    fn extend_sign(&mut self, register: Register) {
        let own = word(wide(register));
        let from = self.last_move(own).inspect(|_| self.take_back()).unwrap_or(own.into());
        emit!(self, Movsxd_r64_rm32, wide(register), from);
    }

    fn load_address(&mut self, to: Register, address: Address) {
        emit!(self, Lea_r64_m, wide(to), address);
    }

    fn operate(&mut self, op: ScalarOp, width: Width, to: Scalar, with: Scalar) {
        if let Scalar::Memory(address) = to {
            self.outdate(address);
        }
        let reads = |register| match with {
            Scalar::Memory(Address { base, index, .. }) => base == register || index.is_some(),
            _ => false,
        };
        if let Scalar::Register(register) = to
            && width == Width::Word
            && !reads(register)
        {
            self.skip_clearing(word(wide(register)));
        }
        let to = operand(to, width);
        let codes = match op {
            ScalarOp::Add => return self.binary(&ADD, width, to, with),
            ScalarOp::Sub => return self.binary(&SUB, width, to, with),
            ScalarOp::And => return self.binary(&AND, width, to, with),
            ScalarOp::Or => return self.binary(&OR, width, to, with),
            ScalarOp::Xor => return self.binary(&XOR, width, to, with),
            ScalarOp::ShiftLeft => {
                let codes = [[Shl_rm32_imm8, VEX_Shlx_r32_rm32_r32], [Shl_rm64_imm8, VEX_Shlx_r64_rm64_r64]];
                return self.shift(codes, width, to, with);
            }
            ScalarOp::ShiftRight { signed: false } => {
                let codes = [[Shr_rm32_imm8, VEX_Shrx_r32_rm32_r32], [Shr_rm64_imm8, VEX_Shrx_r64_rm64_r64]];
                return self.shift(codes, width, to, with);
            }
            ScalarOp::ShiftRight { signed: true } => {
                let codes = [[Sar_rm32_imm8, VEX_Sarx_r32_rm32_r32], [Sar_rm64_imm8, VEX_Sarx_r64_rm64_r64]];
                return self.shift(codes, width, to, with);
            }
            ScalarOp::Mul => [Imul_r32_rm32, Imul_r64_rm64],
            ScalarOp::LowestBit => [Tzcnt_r32_rm32, Tzcnt_r64_rm64],
            ScalarOp::HighestBit => [Lzcnt_r32_rm32, Lzcnt_r64_rm64],
            ScalarOp::WithoutLowestBit => [VEX_Blsr_r32_rm32, VEX_Blsr_r64_rm64],
        };
        let with = self.not_a_number(width, with);
        self.push(codes[usize::from(width == Width::Wide)], &[to, with]);
        if op == ScalarOp::HighestBit {
            self.binary(&XOR, width, to, Scalar::Number(if width == Width::Wide { 63 } else { 31 }));
        }
    }

    fn divide(&mut self, by: Register) {
        emit!(self, Xor_r32_rm32, Reg::EDX, Reg::EDX);
        emit!(self, Div_rm32, word(wide(by)));
    }

    fn load_truth(&mut self, comparison: Comparison, to: Register) {
        let ([_, set, _], to) = (self.compare(comparison), wide(to));
        emit!(self, Mov_r32_imm32, word(to), 0u32);
        self.push(set, &[sized(to, Width::Byte).into()]);
        emit!(self, Neg_rm32, word(to));
    }

    fn load_word_if(&mut self, comparison: Comparison, to: Register, from: Scalar) {
        let [.., code] = self.compare(comparison);
        let from = self.not_a_number(Width::Word, from);
        self.push(code, &[word(wide(to)).into(), from]);
    }

    fn prefetch(&mut self, address: Address) {
        emit!(self, Prefetcht0_m8, address);
    }
}
