//! Collects instructions, labels and constants, and encodes them.

use std::marker::PhantomData;

use iced_x86::{Code, Encoder, Instruction, MemoryOperand, Register as Reg, RoundingControl};
use ir::operation::Rounding;
use memmap2::MmapMut;
use rustc_hash::FxHashMap;

use crate::masm::{Address, Label, LanePlaces, POINTERS, Register, Text};

/// No `Register` is this one.
pub const OWN: Reg = Reg::RDI;
const POINTER_REGISTERS: [Reg; POINTERS] = [Reg::R8, Reg::R9, Reg::R10, Reg::R11, Reg::RBP];
const CACHE_LINE: usize = 64;

pub fn wide(register: Register) -> Reg {
    match register {
        Register::A => Reg::RAX,
        Register::B => Reg::RSI,
        Register::C => Reg::RDX,
        Register::D => Reg::RCX,
        Register::Pointer(index) => POINTER_REGISTERS[usize::from(index)],
        Register::Frame => Reg::RBX,
        Register::Windows => Reg::R12,
        Register::Shared => Reg::R13,
        Register::Scratch => Reg::R14,
        Register::Warp => Reg::R15,
        // The constants start the text, which is encoded as if it were at address 0.
        Register::Constants => Reg::RIP,
    }
}

/// The lower half of a 64-bit register.
pub fn word(register: Reg) -> Reg {
    Reg::EAX + (register as u32 - Reg::RAX as u32)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Register(Reg),
    Memory(Address),
    /// The word there, in every lane.
    Spread(Address),
    /// `OWN` plus each lane's offset in this vector.
    Scattered(Reg),
    Number(i64),
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Operand {
        Operand::Register(register)
    }
}

fn memory(Address { base, index, offset }: Address) -> MemoryOperand {
    let (index, shift) = index.map_or((Reg::None, 0), |(index, shift)| (wide(index), shift));
    let size = if base == Register::Constants { 8 } else { u32::from(offset != 0) };
    MemoryOperand::new(wide(base), index, 1 << shift, offset.into(), size, false, Reg::None)
}

impl From<Address> for Operand {
    fn from(address: Address) -> Operand {
        Operand::Memory(address)
    }
}

impl From<u32> for Operand {
    fn from(word: u32) -> Operand {
        Operand::Number(word.cast_signed().into())
    }
}

/// `emit!(assembler, Mnemonic, operands...)` gives the instruction, for a mask to be added.
macro_rules! emit {
    ($assembler:expr, $code:ident $(, $operand:expr)*) => {{
        let operands = [$($crate::x86_64::listing::Operand::from($operand)),*];
        $assembler.push(iced_x86::Code::$code, &operands)
    }};
}
pub(super) use emit;

/// An instruction. Only the last pass's are encoded, so making one must be cheap.
#[derive(Clone, Copy)]
pub struct Draft {
    code: Code,
    operands: [Operand; 4],
    count: u8,
    pub mask: Reg,
    pub zeroes_others: bool,
    pub rounding: RoundingControl,
}

impl Draft {
    fn instruction(&self) -> Result<Instruction, iced_x86::IcedError> {
        let mut instruction = instruction(self.code, &self.operands[..self.count.into()])?;
        instruction.set_op_mask(self.mask);
        instruction.set_zeroing_masking(self.zeroes_others);
        instruction.set_rounding_control(self.rounding);
        Ok(instruction)
    }
}

#[derive(Clone, Copy)]
pub enum Line {
    /// An index into the drafts.
    Plain(usize),
    /// An instruction that ends with its 32-bit distance to the label.
    Jump(Code, Label),
    AddressOf(Label),
    Label(Label),
}

/// What the back end's own registers are known to have, by the word in memory that it came from.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub splats: [Option<Address>; 4],
    pub masks: [Option<Address>; 2],
    /// The one of `masks` that was written last.
    pub newest: usize,
}

/// `E` is the vector extension.
pub struct Assembler<E> {
    /// The usual path, then what is aside from it, then what is aside from that.
    sections: Vec<Vec<Line>>,
    drafts: Vec<Draft>,
    suspended: Vec<Held>,
    labels: usize,
    pub kept: Vec<Label>,
    constants: Vec<u32>,
    known_constants: FxHashMap<Box<[u32]>, usize>,
    pub places: LanePlaces,
    pub held: Held,
    /// The last instruction, if it stores at least a word of a register.
    pub just_stored: Option<(Address, Register)>,
    /// A bit for each of the back end's own vectors that this operation is using.
    pub busy: u32,
    pub rounding: Rounding,
    extension: PhantomData<E>,
}

impl<E> Assembler<E> {
    pub fn new(places: LanePlaces) -> Self {
        Assembler {
            sections: vec![Vec::new()],
            drafts: Vec::new(),
            suspended: Vec::new(),
            labels: 0,
            kept: Vec::new(),
            constants: Vec::new(),
            known_constants: FxHashMap::default(),
            places,
            held: Held::default(),
            just_stored: None,
            busy: 0,
            rounding: Rounding::NearestEven,
            extension: PhantomData,
        }
    }

    pub fn add(&mut self, line: Line) {
        self.just_stored = None;
        self.sections[self.suspended.len()].push(line);
    }

    pub fn push(&mut self, code: Code, given: &[Operand]) -> &mut Draft {
        let (mut operands, count) = ([Operand::Number(0); 4], given.len() as u8);
        operands[..given.len()].copy_from_slice(given);
        self.add(Line::Plain(self.drafts.len()));
        let rounding = RoundingControl::None;
        self.drafts.push_mut(Draft { code, operands, count, mask: Reg::None, zeroes_others: false, rounding })
    }

    /// Takes back the last instruction, if all that it does is to clear the register's upper half.
    pub fn skip_clearing(&mut self, register: Reg) {
        if self.last_move(register).is_some_and(|from| from == register.into()) {
            self.take_back();
        }
    }

    /// The source of the last instruction, if it moves a word from memory or a register to this one.
    pub fn last_move(&self, register: Reg) -> Option<Operand> {
        let &Line::Plain(last) = self.sections[self.suspended.len()].last()? else { return None };
        let Draft { code, operands: [to, from, ..], .. } = self.drafts[last];
        (code == Code::Mov_r32_rm32 && to == register.into()).then_some(from)
    }

    pub fn take_back(&mut self) {
        self.sections[self.suspended.len()].pop();
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn go_aside(&mut self) {
        self.suspended.push(self.held);
        self.sections.resize(self.sections.len().max(self.suspended.len() + 1), Vec::new());
    }

    pub fn come_back(&mut self) {
        self.just_stored = None;
        self.held = self.suspended.pop().expect("each aside has begun");
    }

    /// The word there is about to change.
    pub fn outdate(&mut self, address: Address) {
        let Held { splats, masks, .. } = &mut self.held;
        splats.iter_mut().chain(masks).for_each(|held| _ = held.take_if(|held| *held == address));
    }

    pub fn place_constant(&mut self, words: &[u32]) -> Address {
        let start = self.known_constants.get(words).copied().unwrap_or_else(|| {
            let start = self.constants.len().next_multiple_of(words.len().min(CACHE_LINE / 4));
            self.constants.resize(start, 0);
            self.constants.extend(words);
            self.known_constants.insert(words.into(), start);
            start
        });
        Address::at(Register::Constants, 4 * start)
    }

    pub fn encode(&mut self) -> Option<Text> {
        let lines = straightened(self.sections.concat(), self.labels, &self.kept);
        let start = (4 * self.constants.len()).next_multiple_of(CACHE_LINE);
        let (mut encoder, mut end) = (Encoder::new(64), start);
        let (mut positions, mut distances) = (vec![None; self.labels], Vec::new());
        for line in lines {
            let instruction = match line {
                Line::Plain(draft) => self.drafts[draft].instruction(),
                Line::Jump(code, _) => Instruction::with_branch(code, 0),
                Line::AddressOf(_) => {
                    instruction(Code::Lea_r64_m, &[OWN.into(), Address::at(Register::Constants, 0).into()])
                }
                Line::Label(label) => {
                    positions[label.0] = Some(end);
                    continue;
                }
            };
            end += instruction.and_then(|it| encoder.encode(&it, end as u64)).expect("it has an encoding");
            if let Line::Jump(_, label) | Line::AddressOf(label) = line {
                distances.push((end, label));
            }
        }
        let mut pages = MmapMut::map_anon(end).ok()?;
        pages
            .chunks_exact_mut(4)
            .zip(&self.constants)
            .for_each(|(to, it)| to.copy_from_slice(&it.to_le_bytes()));
        pages[start..].copy_from_slice(&encoder.take_buffer());
        let position = |label: &Label| positions[label.0].expect("each label is bound");
        for (end, label) in distances {
            pages[end - 4..end].copy_from_slice(&(position(&label) as i32 - end as i32).to_le_bytes());
        }
        Some(Text { pages: pages.make_exec().ok()?, kept: self.kept.iter().map(position).collect() })
    }
}

/// The same code without jumps to jumps, jumps over jumps and jumps to the next instruction.
fn straightened(mut lines: Vec<Line>, labels: usize, kept: &[Label]) -> Vec<Line> {
    const JUMP: Code = Code::Jmp_rel32_64;
    let (mut onward, mut next_jump) = ((0..labels).map(Label).collect::<Vec<_>>(), None);
    for line in lines.iter().rev() {
        match *line {
            Line::Label(label) => onward[label.0] = next_jump.unwrap_or(label),
            Line::Jump(JUMP, target) => next_jump = Some(onward[target.0]),
            _ => next_jump = None,
        }
    }
    let mut is_used = vec![false; labels];
    kept.iter().for_each(|label| is_used[label.0] = true);
    for line in &mut lines {
        if let Line::Jump(_, label) | Line::AddressOf(label) = line {
            *label = onward[label.0];
            is_used[label.0] = true;
        }
    }
    let mut result: Vec<Line> = Vec::with_capacity(lines.len());
    for line in lines {
        match (line, &mut result[..]) {
            (Line::Label(label), _) if !is_used[label.0] => continue,
            (Line::Label(label), [.., Line::Jump(JUMP, target)]) if label == *target => _ = result.pop(),
            (Line::Label(label), [.., Line::Jump(code, over), Line::Jump(JUMP, target)])
                if label == *over =>
            {
                (*code, *over) = (opposite(*code), *target);
                result.pop();
            }
            (Line::Label(_), _) => {}
            (_, [.., Line::Jump(JUMP, _)]) => continue,
            _ => {}
        }
        result.push(line);
    }
    result
}

fn opposite(jump: Code) -> Code {
    use Code::*;
    let pairs = [
        [Je_rel32_64, Jne_rel32_64],
        [Jl_rel32_64, Jge_rel32_64],
        [Jb_rel32_64, Jae_rel32_64],
        [Jle_rel32_64, Jg_rel32_64],
        [Jbe_rel32_64, Ja_rel32_64],
    ];
    let [one, other] = pairs.into_iter().find(|pair| pair.contains(&jump)).expect("it is conditional");
    if jump == one { other } else { one }
}

fn instruction(code: Code, operands: &[Operand]) -> Result<Instruction, iced_x86::IcedError> {
    #[derive(Clone, Copy)]
    enum Form {
        R(Reg),
        M(MemoryOperand),
        N(i64),
    }
    use Form::*;
    let mut forms = [N(0); 4];
    for (form, &operand) in forms.iter_mut().zip(operands) {
        *form = match operand {
            Operand::Register(register) => R(register),
            Operand::Memory(address) => M(memory(address)),
            Operand::Spread(address) => M(MemoryOperand { is_broadcast: true, ..memory(address) }),
            Operand::Scattered(offsets) => M(MemoryOperand::with_base_index(OWN, offsets)),
            Operand::Number(number) => N(number),
        };
    }
    match forms[..operands.len()] {
        [] => Ok(Instruction::with(code)),
        [R(a)] => Instruction::with1(code, a),
        [M(a)] => Instruction::with1(code, a),
        [R(a), R(b)] => Instruction::with2(code, a, b),
        [R(a), M(b)] => Instruction::with2(code, a, b),
        [R(a), N(b)] if code == Code::Mov_r64_imm64 => Instruction::with2(code, a, b),
        [R(a), N(b)] => Instruction::with2(code, a, b as i32),
        [M(a), R(b)] => Instruction::with2(code, a, b),
        [M(a), N(b)] => Instruction::with2(code, a, b as i32),
        [R(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
        [R(a), R(b), M(c)] => Instruction::with3(code, a, b, c),
        [R(a), R(b), N(c)] => Instruction::with3(code, a, b, c as i32),
        [R(a), M(b), R(c)] => Instruction::with3(code, a, b, c),
        [R(a), M(b), N(c)] => Instruction::with3(code, a, b, c as i32),
        [M(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
        [R(a), R(b), R(c), R(d)] => Instruction::with4(code, a, b, c, d),
        [R(a), R(b), R(c), N(d)] => Instruction::with4(code, a, b, c, d as i32),
        [R(a), R(b), M(c), R(d)] => Instruction::with4(code, a, b, c, d),
        [R(a), R(b), M(c), N(d)] => Instruction::with4(code, a, b, c, d as i32),
        _ => unreachable!("no instruction has such operands: {code:?}"),
    }
}
