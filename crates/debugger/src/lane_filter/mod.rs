//! A breakpoint's condition, compiled to work on a whole warp at once.
//!
//! It only rules lanes out. Those that are left, and any warp that it can't decide, go to the
//! evaluator, which also gives every part its type, and shares its operators. So all that it may lack is speed.

mod column;

use std::cell::Cell;
use std::sync::OnceLock;

use debuginfo::{AddressSpace, DebugInfo, Location, Storage, Target, Type, TypeKind};
use engine::{LaneMask, Lanes, WARP_SIZE, WarpView};

use crate::Value;
use crate::expression::{Binary, Evaluator, Expression, Unary};
use crate::scope::{Scope, Site, function_at};
use crate::value::Scalar;
use column::{ADDRESS, Column, apply, bits_of, convert, decode, scalar_of};

enum Node {
    Unknown,
    Constant(u64),
    Thread(u8),
    Block(u8),
    /// Bits that are the same throughout the launch, found by the evaluator when they are first needed.
    Once(Expression, OnceLock<Option<u64>>),
    Register(debuginfo::Name, Scalar),
    /// An address that is the same in all lanes.
    Frame(Location),
    Generic(AddressSpace, Box<Node>),
    Load(Box<Node>, Scalar),
    Convert(Box<Node>, Scalar, Scalar),
    /// With the operands' kind.
    Binary(Binary, Box<[Node; 2]>, Scalar),
}

pub(crate) struct LaneFilter(Site, Node);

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

fn binary(operator: Binary, left: Node, right: Node, kind: Scalar) -> Node {
    Node::Binary(operator, Box::new([left, right]), kind)
}

impl Compiler<'_> {
    fn type_of(&self, expression: &Expression) -> Option<Type> {
        Evaluator::new(self.scope, &crate::History::default()).type_of(expression).ok()
    }

    fn kind_of(&self, expression: &Expression) -> Option<Scalar> {
        scalar_of(&self.type_of(expression)?)
    }

    fn local(&self, name: &str) -> Option<&debuginfo::Variable> {
        self.scope.variables().ok()?.find(|variable| variable.name == name)
    }

    fn location(&self, name: &str) -> Option<&Location> {
        let function = function_at(self.scope.modules, self.site.point)?;
        function.location(self.local(name)?, self.site.point.statement).ok()?
    }

    fn truth(&self, expression: &Expression) -> Node {
        self.converted(expression, Scalar::Bool).unwrap_or(Node::Unknown)
    }

    fn converted(&self, expression: &Expression, to: Scalar) -> Option<Node> {
        let (from, node) = (self.kind_of(expression)?, self.value(expression)?);
        Some(if from == to { node } else { Node::Convert(Box::new(node), from, to) })
    }

    /// An operand of arithmetic, which pointers are not.
    fn number(&self, expression: &Expression, to: Scalar) -> Option<Node> {
        let is_pointer = matches!(self.type_of(expression)?.resolved(), TypeKind::Pointer { .. });
        self.converted(expression, to).filter(|_| !is_pointer)
    }

    fn value(&self, expression: &Expression) -> Option<Node> {
        // GCC's variables have no locations to compile.
        let kind = self.kind_of(expression).filter(|_| !self.scope.is_offloaded())?;
        let is_opencl = self.scope.language() == crate::Language::OpenCl;
        let once = || Node::Once(expression.clone(), OnceLock::new());
        Some(match expression {
            Expression::Literal(value) => Node::Constant(bits_of(value.number(self.scope).ok()?)),
            Expression::Name(name) if let Some(location) = self.location(name) => {
                match location.evaluate(&Probe::default()) {
                    Storage::Register(register) => Node::Register(register, kind),
                    _ => Node::Load(Box::new(self.address(expression)?), kind),
                }
            }
            Expression::Name(name) if name == "warpSize" && self.local(name).is_none() => once(),
            // An enumerator.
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
                binary(Binary::Equal, self.truth(operand), Node::Constant(0), Scalar::Bool)
            }
            Expression::Unary(Unary::Negate, operand) => {
                let minus_one = if kind.is_float() { (-1f64).to_bits() } else { u64::MAX };
                binary(Binary::Multiply, Node::Constant(minus_one), self.number(operand, kind)?, kind)
            }
            Expression::Binary(operator @ (Binary::And | Binary::Or), operands) => {
                binary(*operator, self.truth(&operands[0]), self.truth(&operands[1]), Scalar::Bool)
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
                OnceLock::new(),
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
                Node::Once(Expression::Unary(Unary::AddressOf, Box::new(expression.clone())), OnceLock::new())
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

impl LaneFilter {
    pub fn new(modules: &[&DebugInfo], site: Site, condition: &Expression) -> LaneFilter {
        let scope = &Scope { modules, site: Some(site), thread: None };
        LaneFilter(site, Compiler { scope, site }.truth(condition))
    }

    /// Those of `lanes`, which are active, in which the condition may hold.
    pub fn narrow(&self, modules: &[&DebugInfo], warp: &WarpView, lanes: Lanes) -> Lanes {
        let in_half = |half| {
            let own = lanes.half(half);
            let thread = warp.thread(Lanes::of_half(half, own).lanes().next()?);
            let scope = &Scope { modules, site: Some(self.0), thread: Some((&thread, 0)) };
            let kept =
                self.1.run(scope, &warp.half(half), own).map_or(own, |truths| true_lanes(&truths) & own);
            Some(Lanes::of_half(half, kept))
        };
        (0..2).filter_map(in_half).fold(Lanes::NONE, |all, half| all | half)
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
            Node::Register(name, kind) => decode(warp.register(name)?, *kind),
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
                decode(warp.read(lanes, &address.run(scope, warp, lanes)?, kind.size() as usize)?, *kind)
            }
            Node::Convert(operand, from, to) => convert(operand.run(scope, warp, lanes)?, *from, *to),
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
