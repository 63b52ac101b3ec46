//! Calls of the program's functions: the arguments as the PTX calling convention wants them.

use debuginfo::{Type, TypeKind};
use engine::{Call, CallError, FaultKind, Program};

use super::assignment::is_same_type;
use super::overloads::{self, Callee};
use super::{Evaluator, Expression};
use crate::scope::Scope;
use crate::value::{Change, MAX_BYTES, Scalar};
use crate::{Error, ExpressionError, Language, Result, Value};

/// How long a call may run where Ctrl-C can't end it, in the engine's time slices.
const MOST_SLICES: u64 = 10_000;

/// Copies on the thread's stack, for what a function wants the address of and has none.
struct Scratch {
    address: u64,
    bytes: Vec<u8>,
    /// The variables that were copied, with their offsets.
    variables: Vec<(Value, usize)>,
}

impl Scratch {
    fn add(&mut self, bytes: &[u8]) -> u64 {
        // No type is aligned to more than `double16`.
        let offset = self.bytes.len().next_multiple_of(128);
        self.bytes.resize(offset, 0);
        self.bytes.extend(bytes);
        self.address + offset as u64
    }

    fn address_of(&mut self, value: &Value, scope: &Scope) -> Result<u64> {
        if let Some(address) = value.address() {
            return Ok(address);
        }
        let address = self.add(&value.known_bytes(scope)?);
        self.variables.extend(value.is_lvalue().then(|| (value.clone(), (address - self.address) as usize)));
        Ok(address)
    }
}

impl Evaluator<'_> {
    /// A function's name as a value.
    pub(super) fn function_named(self, name: &str) -> Result<Option<Value>> {
        self.look(|scope| match &overloads::named(scope, name)?[..] {
            [] => Ok(None),
            [only] => {
                let address = |program: &Program| program.code_address(only.module, only.function).0;
                Ok(Some(Value::at(
                    only.signature.ty(),
                    scope.thread.map_or(0, |(thread, _)| address(thread.program())),
                )))
            }
            all => {
                let listed: String =
                    all.iter().map(|callee| format!("\n  {}", overloads::declaration(callee))).collect();
                Err(ExpressionError::Overloaded { name: name.to_string(), listed: listed.to_string() }.into())
            }
        })
    }

    pub(super) fn call(self, function: &Expression, arguments: &[Expression]) -> Result<Value> {
        let typed = |argument: &Expression| match argument {
            Expression::List(None, _) => Ok(None),
            _ => self.object(argument).map(Some),
        };
        let values = arguments.iter().map(typed).collect::<Result<Vec<_>>>()?;
        if let (Expression::Convenience(name), [Some(one), Some(other)]) = (function, &values[..])
            && name == "_streq"
        {
            let text = |value| self.look(|scope| crate::message::string_of(value, scope));
            return Ok(Value::from_bool(text(one)? == text(other)?));
        }
        let (name, candidates) = match function {
            Expression::Name(name) if !self.look(|scope| scope.is_variable(name)) => {
                if self.language == Language::OpenCl
                    && let Some(values) = values.iter().cloned().collect::<Option<Vec<_>>>()
                    && let Some(result) = super::opencl::call(self, name, &values)
                {
                    return result;
                }
                (name.as_str(), self.functions_named(name)?)
            }
            Expression::Member(object, name) => {
                let object = self.owner(self.object(object)?)?;
                let methods = self.look(|scope| overloads::methods(scope, &object, name))?;
                match self.look(|scope| object.member_named(name, scope))? {
                    Some(field) if methods.is_empty() => (name.as_str(), self.callable(field)?),
                    _ => (name.as_str(), methods),
                }
            }
            _ => ("operator()", self.callable(self.object(function)?)?),
        };
        if candidates.is_empty() {
            return Err(ExpressionError::NoFunction { name: name.to_string() }.into());
        }
        let callee = self.look(|scope| overloads::choose(name, candidates, &values, scope))?;
        let filled =
            values.into_iter().zip(arguments).zip(&callee.signature.parameters).map(|((value, list), ty)| {
                let ty = if let TypeKind::Reference { target, .. } = ty.resolved() { target } else { ty };
                value.map_or_else(|| self.initial(ty, list), Ok)
            });
        self.invoke(&callee, filled.collect::<Result<_>>()?)
    }

    /// In a method, the object's other methods come first.
    fn functions_named(self, name: &str) -> Result<Vec<Callee>> {
        let object = self.look(|scope| scope.lookup("this")).and_then(|this| self.owner(this));
        self.look(|scope| {
            let methods = object.map_or(Ok(Vec::new()), |object| overloads::methods(scope, &object, name))?;
            if methods.is_empty() { overloads::named(scope, name) } else { Ok(methods) }
        })
    }

    /// What calling a lambda, another function object or a pointer leads to.
    fn callable(self, value: Value) -> Result<Vec<Callee>> {
        let (function, address) = match value.ty.resolved() {
            TypeKind::Record(_) => return self.look(|scope| overloads::methods(scope, &value, "operator()")),
            TypeKind::Pointer { target, .. } => (target, self.number(&value)?.to_integer() as u64),
            _ => (&value.ty, value.address().unwrap_or(0)),
        };
        let TypeKind::Function { result, parameters } = function.resolved() else {
            return Err(ExpressionError::NotCallable { ty: value.ty.to_string() }.into());
        };
        if self.types_only {
            let signature = debuginfo::Signature {
                result: result.clone(),
                parameters: parameters.clone(),
                object: None,
                result_is_indirect: false,
                needs_constructor: false,
            };
            return Ok(vec![Callee {
                module: 0,
                function: 0,
                symbol: String::new(),
                signature,
                object: None,
            }]);
        }
        let found = self.look(|scope| {
            let program = scope.thread.ok_or_else(no_thread)?.0.program();
            overloads::functions(scope, |module, function, _| {
                program.code_address(module, function).0 == address
            })
        })?;
        if found.is_empty() { Err(ExpressionError::NoFunctionAt { address }.into()) } else { Ok(found) }
    }

    /// A C++ operator that the program defines for these operands, if any is of a class.
    pub(super) fn overloaded(self, sign: &str, operands: &[&Value]) -> Result<Option<Value>> {
        let is_class = |value: &&Value| {
            matches!(value.ty.resolved(), TypeKind::Record(_)) && Scalar::of(&value.ty).is_none()
        };
        if self.language != Language::Cpp || !operands.iter().any(is_class) {
            return Ok(None);
        }
        let name = format!("operator{sign}");
        let choice = self.look(|scope| {
            let choose = |candidates, operands: &[&Value]| {
                let arguments: Vec<_> = operands.iter().map(|&operand| Some(operand.clone())).collect();
                Some((overloads::choose(&name, candidates, &arguments, scope).ok()?, arguments))
            };
            let methods = overloads::methods(scope, operands[0], &name)?;
            let functions =
                overloads::functions(scope, |_, _, symbol| debuginfo::name_matches(&name, symbol))?;
            let functions =
                functions.into_iter().filter(|callee| callee.signature.object.is_none()).collect();
            Ok::<_, Error>(choose(methods, &operands[1..]).or_else(|| choose(functions, operands)))
        })?;
        choice
            .map(|(callee, arguments)| self.invoke(&callee, arguments.into_iter().flatten().collect()))
            .transpose()
    }

    fn invoke(self, callee: &Callee, arguments: Vec<Value>) -> Result<Value> {
        let Callee { module, function, signature, .. } = callee;
        if self.types_only {
            return Ok(Value::unavailable(signature.result.clone()));
        }
        let name = debuginfo::qualified_name(&callee.symbol);
        if signature.needs_constructor {
            return Err(ExpressionError::CopyConstructor { name: name.to_string() }.into());
        }
        if self.look(|scope| scope.modules[*module].module().functions()[*function].is_kernel) {
            return Err(ExpressionError::CallOfKernel { name: name.to_string() }.into());
        }
        let address =
            self.look(|scope| scope.thread.map(|(thread, _)| thread.scratch().0)).ok_or_else(no_thread)?;
        let mut scratch = Scratch { address, bytes: Vec::new(), variables: Vec::new() };
        let mut passed = Vec::new();
        if signature.result_is_indirect {
            passed.push(
                scratch.add(&vec![0; signature.result.size().min(MAX_BYTES) as usize]).to_le_bytes().to_vec(),
            );
        }
        if let Some(object) = &callee.object {
            passed.push(self.look(|scope| scratch.address_of(object, scope))?.to_le_bytes().to_vec());
        }
        for (argument, ty) in arguments.into_iter().zip(&signature.parameters) {
            passed.push(self.pass(argument, ty, &mut scratch)?);
        }
        let live = self.live().filter(|live| live.may_change().is_ok());
        let goes_on = |slices| self.live().map_or(slices < MOST_SLICES, |live| !live.is_interrupted());
        let call = Call {
            module: *module,
            function: *function,
            arguments: &passed,
            scratch: &scratch.bytes,
            may_use_heap: live.is_some(),
            goes_on: &goes_on,
        };
        let returned = self.look(|scope| {
            scope
                .thread
                .ok_or_else(no_thread)?
                .0
                .call(&call)
                .map_err(|error| self.failure(&name, error, scope))
        })?;
        let mut changes: Vec<_> =
            returned.writes.into_iter().map(|(at, bytes)| Change::Memory(at.0, bytes)).collect();
        changes.extend(returned.frees.into_iter().map(|(address, origin)| Change::Free(address, origin)));
        for (variable, offset) in &scratch.variables {
            let range = *offset..offset + variable.ty.size() as usize;
            if returned.scratch[range.clone()] != scratch.bytes[range.clone()] {
                let new: Vec<_> = returned.scratch[range].iter().copied().map(Some).collect();
                self.look(|scope| variable.store(&new, scope, &mut changes))?;
            }
        }
        if !changes.is_empty() {
            self.assigns()
                .map_err(|_| Error::from(ExpressionError::CallWrites { name: name.to_string() }))?;
            self.apply(changes)?;
        }
        self.live().inspect(|live| live.print(&returned.output.stdout));
        let bytes = if signature.result_is_indirect { &returned.scratch } else { &returned.result };
        let result = match signature.result.resolved() {
            TypeKind::Void => Value::from_bytes(signature.result.clone(), &[0]),
            _ => Value::from_bytes(signature.result.clone(), bytes),
        };
        // A reference to one of the copies would dangle.
        if let TypeKind::Reference { target, .. } = signature.result.resolved()
            && let offset = (self.number(&result)?.to_integer() as u64).wrapping_sub(address) as usize
            && offset < returned.scratch.len()
        {
            return Ok(Value::from_bytes(target.clone(), &returned.scratch[offset..]));
        }
        Ok(result)
    }

    fn pass(self, argument: Value, ty: &Type, scratch: &mut Scratch) -> Result<Vec<u8>> {
        let referred = match (ty.resolved(), argument.ty.resolved()) {
            (TypeKind::Reference { target, .. }, _) if is_same_type(target, &argument.ty) => argument,
            (TypeKind::Reference { target, .. }, _) => self.converted(argument, target)?,
            (TypeKind::Pointer { .. }, TypeKind::Array { .. }) => argument,
            _ => {
                let value = self.converted(argument, ty)?;
                return match Scalar::of(ty) {
                    // The callee may rely on a narrow integer filling its word.
                    Some(Scalar::Integer { .. } | Scalar::Bool) => {
                        Ok(self.number(&value)?.to_integer().to_le_bytes().to_vec())
                    }
                    _ => self.look(|scope| value.known_bytes(scope)),
                };
            }
        };
        Ok(self.look(|scope| scratch.address_of(&referred, scope))?.to_le_bytes().to_vec())
    }

    fn failure(self, name: &str, error: CallError, scope: &Scope) -> Error {
        let (problem, at) = match error {
            CallError::Refused(why) => {
                return Error::from(ExpressionError::CallRefused {
                    name: name.to_string(),
                    why: why.to_string(),
                });
            }
            CallError::Fault(fault) => {
                let described = self.live().and_then(|live| live.describe(&fault));
                match (described, fault.kind) {
                    (_, FaultKind::Unsupported(text)) => (format!("failed: {text}"), None),
                    (Some(text), _) => (format!("failed: {text}"), None),
                    (None, _) => ("made a fault".to_owned(), fault.stack.first().copied()),
                }
            }
            CallError::Stopped(at) if self.live().is_some() => ("was interrupted".to_owned(), Some(at)),
            CallError::Stopped(at) => ("ran too long".to_owned(), Some(at)),
            CallError::Waits(at) => {
                ("waits for other threads, which a call doesn't run,".to_owned(), Some(at))
            }
            CallError::UsesHeap(at) => ("uses the heap, which can't change here,".to_owned(), Some(at)),
            CallError::Exited => ("would end the thread".to_owned(), None),
        };
        let frame = at
            .and_then(|at| scope.modules[at.module].frames_at(at.function, at.statement).into_iter().next());
        let place = frame
            .map(|frame| format!(" at {}:{}", frame.file.rsplit('/').next().unwrap_or_default(), frame.line));
        let text = format!("The call of {name} {problem}{}", place.unwrap_or_default());
        Error::from(ExpressionError::CallFailed { why: text.trim_end_matches([',', '.']).to_string() })
    }
}

fn no_thread() -> Error {
    Error::from(ExpressionError::CallWithoutKernel)
}
