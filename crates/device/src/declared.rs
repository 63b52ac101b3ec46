//! The pools, parts and permissions that a program has declared. Each launch keeps them as they were at its call.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use engine::{Address, Allowed, Memory, Miss, Object, ObjectKind, Origin, Permissions, Pools, Restrictions};
use protocol::Declaration;

#[derive(Default)]
pub struct Declared {
    /// `None` until there is a pool or a part.
    pools: Option<Arc<Pools>>,
    scopes: BTreeMap<u64, Arc<Permissions>>,
    /// Each with the scope that it is a copy of.
    bindings: BTreeMap<u64, (u64, Arc<Permissions>)>,
    binding: u64,
}

fn allowed(protocol::Allowed { read, write, atomic }: protocol::Allowed) -> Allowed {
    Allowed { read, write, atomic }
}

impl Declared {
    fn pools(&mut self) -> &mut Pools {
        Arc::make_mut(self.pools.get_or_insert_default())
    }

    fn scope(&mut self, scope: u64) -> &mut Permissions {
        Arc::make_mut(self.scopes.entry(scope).or_default())
    }

    fn part(&mut self, address: u64) -> Option<&mut Object> {
        Arc::make_mut(self.pools.as_mut()?).part_mut(Address(address))
    }

    fn forget_permissions(&mut self, object: &Object) {
        let naming = self.scopes.values_mut().filter(|scope| scope.names(object));
        naming.for_each(|scope| Arc::make_mut(scope).assign(object, None));
    }

    /// What a part held is not its successor's to read. Work that is still queued may read it, though.
    fn retire(&mut self, parts: Vec<(Object, bool)>, memory: &mut Memory, is_idle: bool) {
        for (part, is_exclusive) in parts {
            self.forget_permissions(&part);
            if is_exclusive && is_idle {
                memory.forget(part.base, part.size);
            }
        }
    }

    /// `is_idle` says that no work is queued. The error tells why it can't be taken at its word.
    pub fn apply(
        &mut self,
        declaration: Declaration,
        origin: Origin,
        (memory, is_idle): (&mut Memory, bool),
    ) -> Result<(), &'static str> {
        use Declaration::*;
        const NO_PART: &str = "no region starts there";
        let allocation = |memory: &Memory, address| {
            memory
                .object_near(Address(address))
                .filter(|it| it.freed.is_none() && it.offset_of(Address(address), 1).is_some())
        };
        match declaration {
            Pool { pool, address, size, is_exclusive, name } => {
                address.checked_add(size).filter(|_| address != 0).ok_or("that is no range of memory")?;
                let object = Object::declared(ObjectKind::Pool, Address(address), size, name.as_deref());
                self.pools().add(pool, Object { allocated: origin, ..object }, is_exclusive);
            }
            ResetPool(pool) => {
                let parts = self.pools().free_parts(pool, &origin);
                self.retire(parts, memory, is_idle);
            }
            DropPool(pool) if pool != engine::WHOLE_PROCESS => {
                self.pools().remove(pool).iter().for_each(|part| self.forget_permissions(part));
            }
            DropPool(_) => return Err("the process's heap can't be unregistered"),
            Part { pool, address, size } => {
                let added = self.pools().add_part(pool, Address(address), size, origin);
                added.ok_or("the region is not within a registered heap")?;
            }
            Resize { address, size } => {
                self.part(address).ok_or(NO_PART)?;
                self.pools().resize_part(Address(address), size).ok_or("the region would leave its heap")?;
            }
            DropPart(address) => {
                let part = self.pools().free_part(Address(address), origin).ok_or(NO_PART)?;
                self.retire(vec![part], memory, is_idle);
            }
            Name { address, name } => match self.part(address) {
                Some(part) => part.name = Some(name),
                None => memory.rename(Address(address), name),
            },
            Permit { scope, address, allowed: rights } => {
                let object = self.part(address).cloned().or_else(|| allocation(memory, address));
                let object = object.ok_or("there is no region or allocation there")?;
                self.scope(scope).assign(&object, rights.map(allowed));
            }
            PermitOwner { scope, owner, allowed: rights } => {
                let owners = (0..).zip(&mut self.scope(scope).by_owner);
                let named = owners.filter(|(device, _)| owner.is_none_or(|owner| owner == *device));
                named.for_each(|(_, default)| *default = rights.map(allowed));
            }
            Scope { scope, inherited } => self.scope(scope).inherited = allowed(inherited),
            ResetScope(scope) => {
                let (permissions, inherited) = (self.scope(scope), Permissions::default());
                let old = std::mem::replace(permissions, inherited);
                permissions.inherited = old.inherited;
            }
            DropScope(scope) => {
                self.scopes.remove(&scope);
                self.bindings.retain(|_, (of, _)| *of != scope);
            }
            Bind { binding, scope, inherited } => {
                let mut copy = self.scope(scope).clone();
                copy.inherited = copy.inherited.and(allowed(inherited));
                self.bindings.insert(binding, (scope, Arc::new(copy)));
            }
            Unbind(binding) => drop(self.bindings.remove(&binding)),
            LaunchWith(binding) => self.binding = binding,
            Set { address, size } => memory.make_set(Address(address), size),
        }
        Ok(())
    }

    /// An allocation has been freed, and its pools with it.
    pub fn release(&mut self, object: &Object) {
        self.forget_permissions(object);
        let inside =
            self.pools.iter().flat_map(|it| it.handles_in(object.base.0, object.base.0 + object.size));
        for pool in Vec::from_iter(inside) {
            self.pools().remove(pool).iter().for_each(|part| self.forget_permissions(part));
        }
    }

    pub fn divides(&self, bytes: Range<u64>) -> bool {
        self.pools.as_ref().is_some_and(|pools| pools.divides(bytes.start, bytes.end))
    }

    /// Those of a launch that is asked for now.
    pub fn restrictions(&self, device: u8) -> Restrictions {
        let bound = self.bindings.get(&self.binding).map(|(_, permissions)| permissions);
        let wider =
            [Declaration::device_scope(device), Declaration::PROCESS_SCOPE].map(|it| self.scopes.get(&it));
        let permissions = bound.into_iter().chain(wider.into_iter().flatten()).cloned().collect();
        Restrictions { ranges: Vec::new(), pools: self.pools.clone(), permissions }
    }

    /// Permissions are for kernels alone.
    pub fn refusal_of_copy(&self, address: u64, len: u64, writes: bool) -> Option<Miss> {
        self.pools.as_ref()?.refusal_of_copy(Address(address), len, writes)
    }
}
