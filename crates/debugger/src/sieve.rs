//! A breakpoint's condition, compiled to work on a whole warp at once.
//!
//! It only rules lanes out. Those that are left, and any warp that it can't decide, go to the
//! evaluator, which also gives every part its type. So all that it may lack is speed.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;

use debuginfo::{AddressSpace, DebugInfo, Location, Storage, Target, Type, TypeKind};
use engine::{LaneMask, WARP_SIZE, WarpView};

use crate::Value;
use crate::expression::{Binary, Evaluator, Expression, Unary};
use crate::scope::{Scope, Site, function_at};
use crate::value::{Number, Scalar};

/// Integers are extended to 64 bits, and floats are the bits of a double.
type Column = [u64; WARP_SIZE as usize];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    /// `spare` is how many of the 64 bits it lacks.
    Integer {
        spare: u32,
        is_signed: bool,
    },
    Single,
    Double,
}

const ADDRESS: Kind = Kind::Integer { spare: 0, is_signed: false };

enum Node {
    Unknown,
    Constant(u64),
    Thread(u8),
    Block(u8),
    /// Bits that are the same throughout the launch, found by the evaluator when they are first needed.
    Once(Expression, OnceCell<Option<u64>>),
    Register(ptx::Name, Kind),
    /// An address that is the same in all lanes.
    Frame(Location),
    Generic(AddressSpace, Box<Node>),
    Load(Box<Node>, Kind),
    Convert(Box<Node>, Kind, Kind),
    /// With the operands' kind.
    Binary(Binary, Box<[Node; 2]>, Kind),
}

pub(crate) struct Sieve(Site, Node);

impl Kind {
    fn of(ty: &Type) -> Option<Kind> {
        match Scalar::of(ty).filter(|_| !matches!(ty.resolved(), TypeKind::Reference { .. }))? {
            Scalar::Bool => Some(Kind::Bool),
            Scalar::Integer { size: size @ 1..=8, is_signed } => {
                Some(Kind::Integer { spare: 64 - 8 * size as u32, is_signed })
            }
            Scalar::Single => Some(Kind::Single),
            Scalar::Double => Some(Kind::Double),
            _ => None,
        }
    }

    fn is_float(self) -> bool {
        matches!(self, Kind::Single | Kind::Double)
    }

    fn is_signed(self) -> bool {
        matches!(self, Kind::Integer { is_signed: true, .. })
    }

    fn size(self) -> usize {
        match self {
            Kind::Bool => 1,
            Kind::Integer { spare, .. } => 8 - spare as usize / 8,
            Kind::Single => 4,
            Kind::Double => 8,
        }
    }

    /// From the bits that the device stores, or from a result that may have overflowed.
    fn decode(self, bits: Column) -> Column {
        match self {
            Kind::Bool => bits.map(|bits| bits & 0xff),
            Kind::Integer { spare, is_signed: true } => {
                bits.map(|bits| ((bits << spare).cast_signed() >> spare).cast_unsigned())
            }
            Kind::Integer { spare, .. } => bits.map(|bits| bits << spare >> spare),
            Kind::Single => bits.map(|bits| f64::from(f32::from_bits(bits as u32)).to_bits()),
            Kind::Double => bits,
        }
    }

    fn round(self, value: f64) -> u64 {
        if self == Kind::Single { f64::from(value as f32).to_bits() } else { value.to_bits() }
    }
}

fn bits_of(number: Number) -> u64 {
    if let Number::Float(value) = number { value.to_bits() } else { number.to_integer() as u64 }
}

/// Notes whether a location depends on anything that differs between lanes.
#[derive(Default)]
struct Probe(Cell<bool>);

impl Target for Probe {
    fn register(&self, _: &str) -> Option<u64> {
        self.0.set(true);
        None
    }

    fn address_of(&self, _: &str) -> Option<u64> {
        Some(0)
    }

    fn to_generic(&self, _: AddressSpace, address: u64) -> u64 {
        address
    }

    fn read(&self, _: u64, _: &mut [u8]) -> bool {
        self.0.set(true);
        false
    }
}

struct Compiler<'a> {
    scope: &'a Scope<'a>,
    site: Site,
}

fn binary(operator: Binary, left: Node, right: Node, kind: Kind) -> Node {
    Node::Binary(operator, Box::new([left, right]), kind)
}

impl Compiler<'_> {
    fn type_of(&self, expression: &Expression) -> Option<Type> {
        Evaluator::new(self.scope, &crate::History::default()).type_of(expression).ok()
    }

    fn kind_of(&self, expression: &Expression) -> Option<Kind> {
        Kind::of(&self.type_of(expression)?)
    }

    fn local(&self, name: &str) -> Option<&debuginfo::Variable> {
        self.scope.variables().ok()?.find(|variable| variable.name == name)
    }

    fn location(&self, name: &str) -> Option<&Location> {
        let function = function_at(self.scope.modules, self.site.point)?;
        function.location(self.local(name)?, self.site.point.statement).ok()?
    }

    fn truth(&self, expression: &Expression) -> Node {
        self.converted(expression, Kind::Bool).unwrap_or(Node::Unknown)
    }

    fn converted(&self, expression: &Expression, to: Kind) -> Option<Node> {
        let (from, node) = (self.kind_of(expression)?, self.value(expression)?);
        Some(if from == to { node } else { Node::Convert(Box::new(node), from, to) })
    }

    /// An operand of arithmetic, which pointers are not.
    fn number(&self, expression: &Expression, to: Kind) -> Option<Node> {
        let is_pointer = matches!(self.type_of(expression)?.resolved(), TypeKind::Pointer { .. });
        self.converted(expression, to).filter(|_| !is_pointer)
    }

    fn value(&self, expression: &Expression) -> Option<Node> {
        // GCC's variables have no locations to compile.
        let kind = self.kind_of(expression).filter(|_| !self.scope.is_offloaded())?;
        let is_opencl = self.scope.language() == crate::Language::OpenCl;
        let once = || Node::Once(expression.clone(), OnceCell::new());
        Some(match expression {
            Expression::Literal(value) => Node::Constant(bits_of(value.number(self.scope).ok()?)),
            Expression::Name(name) if let Some(location) = self.location(name) => {
                match location.evaluate(&Probe::default()) {
                    Storage::Register(register) => Node::Register(register, kind),
                    _ => Node::Load(Box::new(self.address(expression)?), kind),
                }
            }
            // `warpSize`, or an enumerator.
            Expression::Name(name)
                if self.local(name).is_none()
                    && let Ok(value) = self.scope.lookup(name)
                    && value.address().is_none() =>
            {
                Node::Constant(bits_of(value.number(self.scope).ok()?))
            }
            Expression::Member(record, axis)
                if let Expression::Name(name) = &**record
                    && let Some(axis) = ["x", "y", "z"].iter().position(|known| known == axis)
                    && ["threadIdx", "blockIdx", "blockDim", "gridDim"].contains(&name.as_str())
                    && self.local(name).is_none() =>
            {
                match name.as_str() {
                    "threadIdx" => Node::Thread(axis as u8),
                    "blockIdx" => Node::Block(axis as u8),
                    _ => once(),
                }
            }
            Expression::Call(function, arguments) if is_opencl => self.work_item(function, arguments)?,
            // OpenCL takes a count modulo the width.
            Expression::Binary(Binary::ShiftLeft | Binary::ShiftRight, _) if is_opencl => return None,
            Expression::Cast(_, operand) => self.number(operand, kind)?,
            Expression::Unary(Unary::Not, operand) => {
                binary(Binary::Equal, self.truth(operand), Node::Constant(0), Kind::Bool)
            }
            Expression::Unary(Unary::Negate, operand) => {
                let minus_one = if kind.is_float() { (-1f64).to_bits() } else { u64::MAX };
                binary(Binary::Multiply, Node::Constant(minus_one), self.number(operand, kind)?, kind)
            }
            Expression::Binary(operator @ (Binary::And | Binary::Or), operands) => {
                binary(*operator, self.truth(&operands[0]), self.truth(&operands[1]), Kind::Bool)
            }
            Expression::Binary(operator @ (Binary::ShiftLeft | Binary::ShiftRight), operands) => {
                binary(*operator, self.number(&operands[0], kind)?, self.number(&operands[1], ADDRESS)?, kind)
            }
            Expression::Binary(operator, operands) => {
                let common = self.kind_of(&Expression::Binary(Binary::Add, operands.clone()))?;
                binary(
                    *operator,
                    self.number(&operands[0], common)?,
                    self.number(&operands[1], common)?,
                    common,
                )
            }
            _ => Node::Load(Box::new(self.address(expression)?), kind),
        })
    }

    fn work_item(&self, function: &Expression, arguments: &[Expression]) -> Option<Node> {
        let (Expression::Name(name), [Expression::Literal(axis)]) = (function, arguments) else {
            return None;
        };
        let axis = u8::try_from(axis.number(self.scope).ok()?.to_integer()).ok().filter(|&axis| axis < 3)?;
        let once = |name: &str| {
            Node::Once(
                Expression::Call(Box::new(Expression::Name(name.to_owned())), arguments.to_vec()),
                OnceCell::new(),
            )
        };
        Some(match name.as_str() {
            "get_local_id" => Node::Thread(axis),
            "get_group_id" => Node::Block(axis),
            "get_global_id" => {
                let first = binary(Binary::Multiply, Node::Block(axis), once("get_local_size"), ADDRESS);
                binary(
                    Binary::Add,
                    binary(Binary::Add, first, once("get_global_offset"), ADDRESS),
                    Node::Thread(axis),
                    ADDRESS,
                )
            }
            "get_local_size" | "get_num_groups" | "get_global_size" | "get_global_offset" => once(name),
            _ => return None,
        })
    }

    /// The generic address of what is in memory.
    fn address(&self, expression: &Expression) -> Option<Node> {
        let offset = |base, bytes| binary(Binary::Add, base, bytes, ADDRESS);
        Some(match expression {
            Expression::Name(name) if self.local(name).is_some() => {
                let (location, probe) = (self.location(name)?, Probe::default());
                let is_uniform = matches!(location.evaluate(&probe), Storage::Memory(_)) && !probe.0.get();
                is_uniform.then(|| Node::Frame(location.clone()))?
            }
            Expression::Name(_) if self.local("this").is_none() => {
                Node::Once(Expression::Unary(Unary::AddressOf, Box::new(expression.clone())), OnceCell::new())
            }
            Expression::Unary(Unary::Dereference, pointer) => self.pointed_at(pointer)?.0,
            Expression::Index(parts) => {
                let ((base, element), index) =
                    (self.pointed_at(&parts[0])?, self.number(&parts[1], ADDRESS)?);
                offset(base, binary(Binary::Multiply, index, Node::Constant(element.size()), ADDRESS))
            }
            Expression::Member(record, name) => {
                let (base, ty) =
                    self.pointed_at(record).or_else(|| self.address(record).zip(self.type_of(record)))?;
                let member = Value::at(ty, 0).member_named(name, self.scope).ok()??;
                offset(base, Node::Constant(member.address()?))
            }
            _ => return None,
        })
    }

    /// The address and type of a pointer's target, or of an array's first element.
    fn pointed_at(&self, expression: &Expression) -> Option<(Node, Type)> {
        match self.type_of(expression)?.resolved() {
            TypeKind::Pointer { target, space } => {
                Some((Node::Generic(*space, Box::new(self.value(expression)?)), target.clone()))
            }
            TypeKind::Array { element, .. } => Some((self.address(expression)?, element.clone())),
            _ => None,
        }
    }
}

impl Sieve {
    pub fn new(modules: &[&DebugInfo], site: Site, condition: &Expression) -> Sieve {
        let scope = &Scope { modules, site: Some(site), thread: None };
        Sieve(site, Compiler { scope, site }.truth(condition))
    }

    /// Those of `lanes`, which are active, in which the condition may hold.
    pub fn sift(&self, modules: &[&DebugInfo], warp: &WarpView, lanes: LaneMask) -> LaneMask {
        let Some(first) = lanes.lanes().next() else { return lanes };
        let thread = warp.thread(first);
        let scope = &Scope { modules, site: Some(self.0), thread: Some((&thread, 0)) };
        self.1.run(scope, warp, lanes).map_or(lanes, |truths| true_lanes(&truths) & lanes)
    }
}

fn true_lanes(truths: &Column) -> LaneMask {
    LaneMask(truths.iter().enumerate().fold(0, |lanes, (lane, &truth)| lanes | u32::from(truth != 0) << lane))
}

impl Node {
    /// Only `lanes` of the result mean anything. `scope` is one of them.
    fn run(&self, scope: &Scope, warp: &WarpView, lanes: LaneMask) -> Option<Column> {
        let all = |bits| [bits; WARP_SIZE as usize];
        Some(match self {
            Node::Unknown => return None,
            Node::Constant(bits) => all(*bits),
            Node::Thread(axis) => warp.thread_indices(*axis),
            Node::Block(axis) => all(warp.block_index(*axis).into()),
            Node::Once(expression, bits) => all((*bits.get_or_init(|| {
                Evaluator::new(scope, &crate::History::default())
                    .value(expression)
                    .and_then(|value| value.number(scope))
                    .ok()
                    .map(bits_of)
            }))?),
            Node::Register(name, kind) => kind.decode(warp.register(name)?),
            Node::Frame(location) => match location.evaluate(scope) {
                Storage::Memory(address) => all(address),
                _ => return None,
            },
            Node::Generic(AddressSpace::Generic | AddressSpace::Global, address) => {
                address.run(scope, warp, lanes)?
            }
            Node::Generic(space, address) => {
                address.run(scope, warp, lanes)?.map(|bits| scope.to_generic(*space, bits))
            }
            Node::Load(address, kind) => {
                kind.decode(warp.read(lanes, &address.run(scope, warp, lanes)?, kind.size())?)
            }
            Node::Convert(operand, from, to) => convert(operand.run(scope, warp, lanes)?, *from, *to)?,
            Node::Binary(operator @ (Binary::And | Binary::Or), operands, _) => {
                let first = operands[0].run(scope, warp, lanes)?;
                let open =
                    lanes & if *operator == Binary::And { true_lanes(&first) } else { !true_lanes(&first) };
                if open.is_empty() {
                    return Some(first);
                }
                let second = operands[1].run(scope, warp, open)?;
                std::array::from_fn(|lane| if open.contains(lane) { second[lane] } else { first[lane] })
            }
            Node::Binary(operator, operands, kind) => apply(
                *operator,
                &operands[0].run(scope, warp, lanes)?,
                &operands[1].run(scope, warp, lanes)?,
                *kind,
                lanes,
            )?,
        })
    }
}

fn convert(column: Column, from: Kind, to: Kind) -> Option<Column> {
    Some(match to {
        Kind::Bool if from.is_float() => column.map(|bits| (f64::from_bits(bits) != 0.0).into()),
        Kind::Bool => column.map(|bits| (bits != 0).into()),
        Kind::Integer { .. } if from.is_float() => return None,
        Kind::Integer { .. } => to.decode(column),
        _ if from.is_float() => column.map(|bits| to.round(f64::from_bits(bits))),
        // These could be rounded twice.
        Kind::Single if from.size() == 8 => return None,
        _ if from.is_signed() => column.map(|bits| to.round(bits.cast_signed() as f64)),
        _ => column.map(|bits| to.round(bits as f64)),
    })
}

fn apply(operator: Binary, left: &Column, right: &Column, kind: Kind, lanes: LaneMask) -> Option<Column> {
    fn each(left: &Column, right: &Column, combine: impl Fn(u64, u64) -> u64) -> Column {
        std::array::from_fn(|lane| combine(left[lane], right[lane]))
    }
    macro_rules! compare {
        ($holds:pat) => {{
            let bias = u64::from(kind.is_signed()) << 63;
            return Some(match kind.is_float() {
                true => each(left, right, |a, b| {
                    matches!(f64::from_bits(a).partial_cmp(&f64::from_bits(b)), $holds).into()
                }),
                false => {
                    each(left, right, |a, b| matches!((a ^ bias).partial_cmp(&(b ^ bias)), $holds).into())
                }
            });
        }};
    }
    let float = |combine: fn(f64, f64) -> f64| {
        Some(each(left, right, |a, b| kind.round(combine(f64::from_bits(a), f64::from_bits(b)))))
    };
    let signed = |combine: fn(i64, i64) -> Option<i64>| {
        each(left, right, |a, b| combine(a.cast_signed(), b.cast_signed()).unwrap_or(0).cast_unsigned())
    };
    Some(kind.decode(match operator {
        Binary::Equal => compare!(Some(Ordering::Equal)),
        Binary::NotEqual => compare!(None | Some(Ordering::Less | Ordering::Greater)),
        Binary::Less => compare!(Some(Ordering::Less)),
        Binary::LessOrEqual => compare!(Some(Ordering::Less | Ordering::Equal)),
        Binary::Greater => compare!(Some(Ordering::Greater)),
        Binary::GreaterOrEqual => compare!(Some(Ordering::Greater | Ordering::Equal)),
        Binary::Add if kind.is_float() => return float(|a, b| a + b),
        Binary::Subtract if kind.is_float() => return float(|a, b| a - b),
        Binary::Multiply if kind.is_float() => return float(|a, b| a * b),
        Binary::Divide if kind.is_float() => return float(|a, b| a / b),
        _ if kind.is_float() => return None,
        Binary::Add => each(left, right, u64::wrapping_add),
        Binary::Subtract => each(left, right, u64::wrapping_sub),
        Binary::Multiply => each(left, right, u64::wrapping_mul),
        Binary::BitAnd => each(left, right, |a, b| a & b),
        Binary::BitOr => each(left, right, |a, b| a | b),
        Binary::BitXor => each(left, right, |a, b| a ^ b),
        // What C leaves undefined is the evaluator's to decide.
        Binary::Divide | Binary::Remainder
            if lanes.lanes().any(|lane| [0, u64::MAX].contains(&right[lane])) =>
        {
            return None;
        }
        Binary::ShiftLeft | Binary::ShiftRight
            if lanes.lanes().any(|lane| right[lane] >= 8 * kind.size() as u64) =>
        {
            return None;
        }
        Binary::Divide if kind.is_signed() => signed(i64::checked_div),
        Binary::Remainder if kind.is_signed() => signed(i64::checked_rem),
        Binary::Divide => each(left, right, |a, b| a.checked_div(b).unwrap_or(0)),
        Binary::Remainder => each(left, right, |a, b| a.checked_rem(b).unwrap_or(0)),
        Binary::ShiftLeft => each(left, right, |a, b| a.wrapping_shl(b as u32)),
        Binary::ShiftRight if kind.is_signed() => signed(|a, b| a.checked_shr(b as u32)),
        Binary::ShiftRight => each(left, right, |a, b| a.wrapping_shr(b as u32)),
        _ => return None,
    }))
}
