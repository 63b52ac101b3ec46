//! What names mean at one place in the code, and what one thread has in them.

use debuginfo::{
    AddressSpace, DebugInfo, Function, Global, Location, Storage, Target, Type, TypeKind, Variable,
};
use engine::{Address, CodeAddress, Dim3, Problem, Space, ThreadView};

use crate::error::advice;
use crate::value::{Number, builtin};
use crate::{Error, ExpressionError, Result, Value};

/// One level of inlining at one instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Site {
    pub point: CodeAddress,
    pub level: usize,
}

pub(crate) struct Scope<'a> {
    pub modules: &'a [&'a DebugInfo],
    pub site: Option<Site>,
    /// The thread, and which of its real frames is at `site`.
    pub thread: Option<(&'a ThreadView<'a>, usize)>,
}

pub(crate) fn are_machine_code(modules: &[&DebugInfo]) -> bool {
    modules.first().is_some_and(|first| first.module().line_table().is_some())
}

pub(crate) fn function_at<'a>(modules: &[&'a DebugInfo], point: CodeAddress) -> Option<&'a Function> {
    modules.get(point.module)?.function(point.function).ok()?
}

impl<'a> Scope<'a> {
    fn function(&self) -> Option<(&'a Function, Site)> {
        Some((function_at(self.modules, self.site?.point)?, self.site?))
    }

    /// Whether DWARF describes the variables here.
    pub fn has_variables(&self) -> bool {
        self.function().is_some_and(|(function, _)| function.has_variables())
    }

    /// The parameters and locals in scope, innermost first.
    pub fn variables(&self) -> Result<impl Iterator<Item = &'a Variable>> {
        let variables =
            self.function().map(|(function, site)| function.variables(site.point.statement, site.level));
        Ok(variables.transpose()?.into_iter().flatten())
    }

    /// The value of one of [`Scope::variables`].
    pub fn value_of(&self, variable: &Variable) -> Result<Value> {
        let location =
            self.function().map(|(function, site)| function.location(variable, site.point.statement));
        Ok(self.value_at(variable.ty()?, location.transpose()?.flatten()))
    }

    fn value_at(&self, ty: Type, location: Option<&Location>) -> Value {
        match (location.map_or(Storage::Missing, |location| location.evaluate(self)), self.thread) {
            (Storage::Memory(address), Some((thread, frame))) => {
                Value::at(ty, thread.as_pointer(frame, Address(address)).0)
            }
            (storage, _) => Value::stored(ty, storage, self),
        }
    }

    /// A variable's register, with the copies of it that later code may read in its place. A copy that
    /// has become another variable is left out.
    pub fn holders(&self, register: &debuginfo::Name) -> Result<Vec<debuginfo::Name>> {
        let mut held = Vec::new();
        if let Some((function, Site { point, .. })) = self.function() {
            let levels = (0..function.levels(point.statement).len())
                .map(|level| function.variables(point.statement, level));
            for variable in levels.collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
                let location = function.location(variable, point.statement).ok().flatten();
                held.extend(
                    location
                        .and_then(Location::as_register)
                        .map(|own| (own, variable.copies(point.statement))),
                );
            }
        }
        let copies = held.iter().find(|(own, _)| *own == register).map_or(&[][..], |(_, copies)| copies);
        let derived = || held.iter().filter(|(own, _)| *own != register && copies.contains(own));
        let is_own = |copy: &&debuginfo::Name| {
            *copy != register && !derived().any(|(own, more)| own == copy || more.contains(copy))
        };
        Ok(copies.iter().copied().filter(is_own).chain([register]).cloned().collect())
    }

    pub fn is_variable(&self, name: &str) -> bool {
        self.find(name).is_ok_and(|found| found.is_some())
    }

    pub fn lookup(&self, name: &str) -> Result<Value> {
        self.find(name)?.ok_or_else(|| {
            let lacks_dwarf = match self.site {
                Some(_) => !self.has_variables(),
                None => !self.modules.is_empty() && !self.modules.iter().any(|module| module.has_dwarf()),
            };
            let hint = self
                .offload_hint()
                .or(lacks_dwarf.then(|| advice(are_machine_code(self.modules)).1.to_owned()));
            let hint = hint.map(|hint| format!("\n{hint}")).unwrap_or_default();
            Error::from(ExpressionError::NoSymbol { name: name.to_string(), hint: hint.to_string() })
        })
    }

    /// In C++'s order: locals, members of `this` (which a lambda's captures are), then outer scopes.
    fn find(&self, name: &str) -> Result<Option<Value>> {
        if let Some(variable) = self.variables()?.find(|variable| variable.name == name) {
            return self.value_of(variable).map(Some);
        }
        if self.is_offloaded() {
            return Ok(self.offloaded(name)?.or_else(|| self.builtin(name)));
        }
        if let Some(value) = self.member_of_this(name)?.or_else(|| self.builtin(name)) {
            return Ok(Some(value));
        }
        for module in self.modules_nearest_first() {
            let globals = module.globals()?;
            if let Some(global) = self.choose(name, globals.variables(name).collect())? {
                if self.site.is_none() {
                    return Ok(Some(Value::at(global.variable().ty()?, 0)));
                }
                return Ok(Some(self.value_at(global.variable().ty()?, global.location()?)));
            }
            if let Some((ty, value)) = globals.enumerator(name) {
                return Value::from_number(ty.clone(), Number::Signed(value)).map(Some);
            }
        }
        Ok(None)
    }

    fn member_of_this(&self, name: &str) -> Result<Option<Value>> {
        let Some(this) = self.variables()?.find(|variable| variable.name == "this") else { return Ok(None) };
        let this = self.value_of(this)?;
        let TypeKind::Pointer { target, .. } = this.ty.resolved() else { return Ok(None) };
        let object = match this.is_unavailable() {
            true => Value::unavailable(target.clone()),
            false => Value::at(target.clone(), this.target_address(self)?),
        };
        object.member_named(name, self)
    }

    /// The variable in the nearest enclosing namespace, or else the only one of that name.
    fn choose(&self, name: &str, candidates: Vec<&'a Global>) -> Result<Option<&'a Global>> {
        if candidates.len() < 2 {
            return Ok(candidates.first().copied());
        }
        let here = self.function().and_then(|(function, site)| {
            let level = *function.levels(site.point.statement).get(site.level)?;
            Some(debuginfo::qualified_name(function.symbol(level.instance)))
        });
        let encloses = |global: &&&Global| {
            let namespace = global.variable().name.strip_suffix(name);
            namespace.is_some_and(|namespace| here.as_deref().unwrap_or_default().starts_with(namespace))
        };
        match candidates.iter().filter(encloses).max_by_key(|global| global.variable().name.len()) {
            Some(global) => Ok(Some(global)),
            None => {
                let names: Vec<_> = candidates.iter().map(|global| global.variable().name.as_str()).collect();
                Err(ExpressionError::AmbiguousSymbol {
                    name: name.to_string(),
                    candidates: names.join(", ").to_string(),
                }
                .into())
            }
        }
    }

    fn builtin(&self, name: &str) -> Option<Value> {
        let (ty, read): (_, fn(&ThreadView) -> Dim3) = match name {
            "threadIdx" => ("uint3", |thread| thread.id().thread),
            "blockIdx" => ("uint3", |thread| thread.id().block),
            "blockDim" => ("dim3", |thread| thread.launch().block),
            "gridDim" => ("dim3", |thread| thread.launch().grid),
            "warpSize" => {
                let width = self.thread.map_or(engine::WARP_SIZE, |(thread, _)| thread.width());
                return Some(Value::from_bytes(builtin::integer(4, true), &width.to_le_bytes()));
            }
            _ => return None,
        };
        // With a site and no thread, a breakpoint's condition is being checked, and the type is enough.
        self.site?;
        let triple = self.thread.map(|(thread, _)| read(thread));
        let bytes: Vec<u8> =
            triple.iter().flat_map(|at| [at.x, at.y, at.z]).flat_map(u32::to_le_bytes).collect();
        Some(Value::from_bytes(builtin::triple(ty), &bytes))
    }

    pub fn named_type(&self, name: &str) -> Result<Option<Type>> {
        if let Some(version) = self.host_version() {
            return Ok(version.globals()?.named_type(name)?);
        }
        let found = self
            .modules_nearest_first()
            .find_map(|module| module.globals().and_then(|all| all.named_type(name)).transpose());
        Ok(found.transpose()?)
    }

    fn modules_nearest_first(&self) -> impl Iterator<Item = &'a DebugInfo> {
        let own = self.site.map(|site| site.point.module);
        let others = (0..self.modules.len()).filter(move |&index| Some(index) != own);
        own.into_iter().chain(others).filter_map(|index| self.modules.get(index).copied())
    }

    pub fn read_memory(&self, address: u64, into: &mut [u8]) -> Result<()> {
        let Some((thread, _)) = self.thread else {
            return Err(ExpressionError::ReadWithoutKernel.into());
        };
        thread.read(Address(address), into).map_err(|miss| {
            // A range that starts in an object is at fault from that object's end on.
            let end = miss.object.iter().map(|object| (object.base.0, object.base.0 + object.size));
            let mut inside = end.filter(|&(base, end)| {
                miss.problem == Problem::OutOfBounds && (base..end).contains(&address)
            });
            let hint = thread.in_team().map_or("", |_| ", which is not mapped to the device.");
            Error::from(ExpressionError::Unreadable {
                address: inside.next().map_or(address, |(_, end)| end),
                hint: hint.to_string(),
            })
        })
    }
}

impl Target for Scope<'_> {
    fn register(&self, name: &str) -> Option<u64> {
        let (thread, frame) = self.thread?;
        thread.register(frame, name)
    }

    fn address_of(&self, symbol: &str) -> Option<u64> {
        let (thread, frame) = self.thread?;
        Some(thread.address_of(frame, symbol).or_else(|| Some(thread.program().variable(symbol)?.0))?.0)
    }

    fn to_generic(&self, space: AddressSpace, address: u64) -> u64 {
        let space = match space {
            AddressSpace::Generic => return address,
            AddressSpace::Constant => Space::Constant,
            AddressSpace::Global => Space::Global,
            AddressSpace::Local => Space::Local,
            AddressSpace::Parameter => Space::Param,
            AddressSpace::Shared => Space::Shared,
        };
        self.thread.map_or(address, |(thread, _)| thread.to_generic(space, address).0)
    }

    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.read_memory(address, into).is_ok()
    }
}
