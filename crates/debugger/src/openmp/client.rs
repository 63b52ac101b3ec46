//! The OMPD library's C interface, with handles that release themselves.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ptr::{from_mut, from_ref, null, null_mut};

use ompd::abi::{self, Address, CudaThread, Handle, Rc, Scope};
use ompd::{MappingTrees, Out};

use super::callbacks::{self, Owner};

pub(super) type Answer<T> = Result<T, Rc>;

/// The result that a call leaves where it is told to.
fn ask<T>(mut result: T, call: impl FnOnce(Out<T>) -> Rc) -> Answer<T> {
    match call(Out::from(&mut result)) {
        Rc::OK => Ok(result),
        failure => Err(failure),
    }
}

/// Calls a function of the library with a place for its result as the last argument.
macro_rules! call {
    ($function:ident($($argument:expr),*), $empty:expr) => {
        // SAFETY: each handle is alive and of the kind that the function takes, and so is its context.
        ask($empty, |result| unsafe { ompd::$function($($argument,)* result) })
    };
}

/// Takes a string that the library has allocated for us.
fn take(string: *const c_char) -> String {
    // SAFETY: it has just been given to us.
    unsafe {
        let text = CStr::from_ptr(string).to_string_lossy().into_owned();
        callbacks::free(string.cast_mut().cast());
        text
    }
}

macro_rules! handles {
    ($($kind:ident $release:ident $scope:ident;)*) => {$(
        pub(super) struct $kind<'a>(Handle, PhantomData<&'a ()>);

        impl<'a> $kind<'a> {
            fn new(handle: Handle) -> $kind<'a> {
                $kind(handle, PhantomData)
            }

            pub fn scope(&self) -> Icvs<'_> {
                Icvs(self.0, Scope::$scope, PhantomData)
            }
        }

        impl Drop for $kind<'_> {
            fn drop(&mut self) {
                // SAFETY: it is ours, and of that kind.
                unsafe { ompd::$release(self.0) };
            }
        }
    )*};
}

handles! {
    Space ompd_rel_address_space_handle ADDRESS_SPACE;
    Thread ompd_rel_thread_handle THREAD;
    Region ompd_rel_parallel_handle PARALLEL;
    Task ompd_rel_task_handle TASK;
}

pub(super) struct Icv {
    pub name: String,
    pub scope: Scope,
    id: u64,
}

/// A handle of any kind, for the ICVs in its scope.
#[derive(Clone, Copy)]
pub(super) struct Icvs<'a>(Handle, pub Scope, PhantomData<&'a ()>);

impl Icvs<'_> {
    pub fn number(self, icv: &Icv) -> Answer<i64> {
        call!(ompd_get_icv_from_scope(self.0, self.1, icv.id), 0)
    }

    pub fn text(self, icv: &Icv) -> Answer<String> {
        call!(ompd_get_icv_string_from_scope(self.0, self.1, icv.id), null()).map(take)
    }
}

fn context(owner: &Owner) -> abi::Context {
    from_ref(owner).cast_mut().cast()
}

impl<'a> Space<'a> {
    pub fn of_process(process: &'a Owner) -> Answer<Space<'a>> {
        ask((), |_| callbacks::initialize())?;
        call!(ompd_process_initialize(context(process)), null_mut()).map(Space::new)
    }

    pub fn device(&self, device: &'a Owner, mut ordinal: u64) -> Answer<Space<'a>> {
        let (kind, id) = (abi::DEVICE_KIND_CUDA, from_mut(&mut ordinal).cast());
        call!(ompd_device_initialize(self.0, context(device), kind, 8, id), null_mut()).map(Space::new)
    }

    fn thread<T>(&self, kind: u64, id: &T) -> Answer<Thread<'a>> {
        let (size, id) = (size_of::<T>() as u64, from_ref(id).cast());
        call!(ompd_get_thread_handle(self.0, kind, size, id), null_mut()).map(Thread::new)
    }

    pub fn host_thread(&self, lwp: i32) -> Answer<Thread<'a>> {
        self.thread(abi::THREAD_ID_LWP, &lwp)
    }

    pub fn device_thread(&self, id: &CudaThread) -> Answer<Thread<'a>> {
        self.thread(abi::THREAD_ID_CUDA, id)
    }

    pub fn icvs(&self) -> Answer<Vec<Icv>> {
        let (mut all, mut id, mut more) = (Vec::new(), 0, 1);
        while more != 0 {
            let (current, mut name, mut scope) = (id, null::<c_char>(), Scope::GLOBAL);
            more = call!(
                ompd_enumerate_icvs(
                    self.0,
                    current,
                    (&mut id).into(),
                    (&mut name).into(),
                    (&mut scope).into()
                ),
                0
            )?;
            all.push(Icv { name: take(name), scope, id });
        }
        Ok(all)
    }

    pub fn states(&self) -> Answer<Vec<(i64, String)>> {
        let (mut all, mut state, mut more) = (Vec::new(), abi::STATE_UNDEFINED, 1);
        while more != 0 {
            let (current, mut name) = (state, null::<c_char>());
            more = call!(ompd_enumerate_states(self.0, current, (&mut state).into(), (&mut name).into()), 0)?;
            all.push((state, take(name)));
        }
        Ok(all)
    }

    pub fn with_mappings<T>(&self, look: impl FnOnce(&MappingTrees) -> Answer<T>) -> Answer<T> {
        // SAFETY: the handle and its context outlive the trees.
        look(&unsafe { MappingTrees::of(self.0) }?)
    }
}

impl<'a> Thread<'a> {
    pub fn region(&self) -> Answer<Region<'a>> {
        call!(ompd_get_curr_parallel_handle(self.0), null_mut()).map(Region::new)
    }

    pub fn task(&self) -> Answer<Task<'a>> {
        call!(ompd_get_curr_task_handle(self.0), null_mut()).map(Task::new)
    }

    pub fn state(&self) -> Answer<i64> {
        let mut state = 0;
        call!(ompd_get_state(self.0, (&mut state).into()), 0).map(|_| state)
    }

    pub fn is(&self, other: &Thread) -> bool {
        call!(ompd_thread_handle_compare(self.0, other.0), 0) == Ok(0)
    }

    fn id<T: Default>(&self, kind: u64) -> Answer<T> {
        let mut id = T::default();
        // SAFETY: the handle is alive, and any bytes make one of the two kinds of id.
        let rc = unsafe {
            ompd::ompd_get_thread_id(self.0, kind, size_of::<T>() as u64, from_mut(&mut id).cast())
        };
        ask(id, |_| rc)
    }

    pub fn lwp(&self) -> Answer<i32> {
        self.id(abi::THREAD_ID_LWP)
    }

    pub fn coordinates(&self) -> Answer<CudaThread> {
        self.id(abi::THREAD_ID_CUDA)
    }
}

impl<'a> Region<'a> {
    pub fn enclosing(&self) -> Answer<Region<'a>> {
        call!(ompd_get_enclosing_parallel_handle(self.0), null_mut()).map(Region::new)
    }

    pub fn thread(&self, number: i32) -> Answer<Thread<'a>> {
        call!(ompd_get_thread_in_parallel(self.0, number), null_mut()).map(Thread::new)
    }
}

impl<'a> Task<'a> {
    pub fn generating(&self) -> Answer<Task<'a>> {
        call!(ompd_get_generating_task_handle(self.0), null_mut()).map(Task::new)
    }

    pub fn region(&self) -> Answer<Region<'a>> {
        call!(ompd_get_task_parallel_handle(self.0), null_mut()).map(Region::new)
    }

    pub fn function(&self) -> Answer<u64> {
        call!(ompd_get_task_function(self.0), Address::default()).map(|entry| entry.address)
    }
}
