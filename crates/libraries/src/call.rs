//! One call of a library's function: its routines, and what is said when it fails.

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex};

use crate::device::Device;
use crate::errors::{Error, Library, Result};
use crate::ffi::{Int, Stream};
use crate::handles::locked;
use crate::numbers::DataType;
use crate::shim;

// `cudaError_t`
const INVALID_VALUE: u32 = 1;
const INVALID_HANDLE: u32 = 400;
const NOT_PERMITTED: u32 = 800;
const CAPTURE_ERRORS: std::ops::RangeInclusive<u32> = 900..=908;

#[derive(Clone, Copy)]
pub struct Call {
    library: &'static Library,
    symbol: &'static str,
}

impl Call {
    pub fn new(library: &'static Library, symbol: &'static str) -> Call {
        Call { library, symbol }
    }

    /// Whether its integers have 64 bits.
    pub fn is_wide(self) -> bool {
        self.symbol.ends_with("_64")
    }

    /// The name as the user wrote it, but for `_64`.
    pub fn name(self) -> &'static str {
        self.symbol.trim_end_matches("_64").trim_end_matches("_v2")
    }

    /// The type that its name gives by BLAS's letter after `prefix`: S, D, C, Z or H.
    pub fn kind_after(self, prefix: &str) -> DataType {
        match self.symbol.as_bytes()[prefix.len()].to_ascii_uppercase() {
            b'H' => DataType::F16,
            b'S' => DataType::F32,
            b'D' => DataType::F64,
            b'C' => DataType::C32,
            b'Z' => DataType::C64,
            _ => unreachable!("{} has no type in its name", self.symbol),
        }
    }

    /// The same, for a letter that follows the library's prefix.
    pub fn kind(self) -> DataType {
        self.kind_after(self.library.prefix)
    }

    /// Runs a function's body, and gives its status.
    pub fn run(self, body: impl FnOnce(Call) -> Result, arguments: &[(&str, &dyn Debug)]) -> u32 {
        body(self).map_or_else(|error| self.report(error, arguments), |()| 0)
    }

    fn report(self, error: Error, arguments: &[(&str, &dyn Debug)]) -> u32 {
        let ((code, name), why) = match error {
            Error::BadHandle => (self.library.bad_handle, "a handle or descriptor is no live one".to_owned()),
            Error::Invalid(why) => (self.library.invalid, why),
            Error::NotSupported(why) => (self.library.not_supported, why),
            Error::OutOfMemory => {
                (self.library.out_of_memory, "the host has no room to compute it".to_owned())
            }
            Error::Other(status, why) => (status, why),
            Error::Answer(code) => return code,
            Error::Device => return self.library.execution_failed.0,
            Error::Lacks(what) => {
                shim::lacks(&format!("{} {what}", self.name()));
                return self.library.not_supported.0;
            }
        };
        let shown =
            arguments.iter().map(|(name, value)| format!("{}={value:?}", name.trim_start_matches('_')));
        shim::failed(self.name(), &format!("{name} ({why})"), &shown.collect::<Vec<_>>().join(", "));
        code
    }

    /// Makes `routine` a command in the stream. It may run now, later on another thread, or in each launch of
    /// a graph. Its error is reported when it happens, and is the call's too if it has run by then.
    pub fn enqueue(
        self,
        stream: Stream,
        routine: impl Fn(&Device) -> Result + Send + Sync + 'static,
    ) -> Result {
        let failure = Arc::new(Mutex::new(None));
        let its_failure = Arc::clone(&failure);
        let body = move || {
            *locked(&its_failure) =
                routine(&Device::for_routine()).err().map(|error| self.report(error, &[]));
            locked(&its_failure).is_none()
        };
        let status = shim::enqueue(self.name(), stream, Box::new(body));
        let refused = |why: &str| Err(Error::Other(self.library.execution_failed, why.to_owned()));
        match (status, *locked(&failure)) {
            (_, Some(code)) => Err(Error::Answer(code)),
            (INVALID_VALUE | INVALID_HANDLE, _) => refused("its stream is no live one"),
            (NOT_PERMITTED, _) => refused("a host function may not call it"),
            _ if CAPTURE_ERRORS.contains(&status) => refused("its stream can't be used during this capture"),
            _ => shim::checked(status),
        }
    }

    /// The same, for a result that the host needs: it waits for the stream.
    pub fn compute<T: Send + 'static>(
        self,
        stream: Stream,
        routine: impl Fn(&Device) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let result = Arc::new(Mutex::new(None));
        let its_result = Arc::clone(&result);
        self.enqueue(stream, move |device| routine(device).map(|value| *locked(&its_result) = Some(value)))?;
        shim::checked(shim::cudaStreamSynchronize(stream))?;
        locked(&result).take().ok_or(Error::Device)
    }
}

/// Exports functions that return a library's status, each under all of its names. After `LIBRARY + "_64":`
/// each name is also exported with that suffix.
macro_rules! api {
    ($library:ident $(+ $suffix:literal)?: $($functions:tt)*) => {
        api!(@all $library ["" $($suffix)?] $($functions)*);
    };
    (@all $library:ident $suffixes:tt $(
        $(#[doc = $doc:literal])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block
    )*) => {
        $(api!(@function $library $suffixes [$($name)+] ($($parameters)*) $body);)*
    };
    (@function $library:ident $suffixes:tt [$($name:ident)+] $parameters:tt $body:block) => {
        const _: () = {
            api!(@define $parameters $body);
            $(api!(@export $library $name $suffixes $parameters);)+
        };
    };
    (@define ($call:pat $(, $argument:ident: $type:ty)* $(,)?) $body:block) => {
        #[allow(clippy::too_many_arguments, reason = "the signatures are the library's")]
        #[inline(never)]
        fn run(call: $crate::call::Call $(, $argument: $type)*) -> u32 {
            $(let $argument = $crate::call::Parameter::value($argument, call);)*
            call.run(|$call| $body, &[$((stringify!($argument), &$argument)),*])
        }
    };
    (@export $library:ident $name:ident [$($suffix:literal)+] $parameters:tt) => {
        $(api!(@symbol $library concat!(stringify!($name), $suffix), $parameters);)+
    };
    (@symbol $library:ident $symbol:expr, ($call:pat $(, $argument:ident: $type:ty)* $(,)?)) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn export($($argument: $type),*) -> u32 {
                run($crate::call::Call::new(&$library, $symbol) $(, $argument)*)
            }
        };
    };
}

pub(crate) use api;

/// What a function's body gets for a parameter.
pub trait Parameter {
    type Value: fmt::Debug + Copy;
    fn value(self, call: Call) -> Self::Value;
}

impl Parameter for Int {
    type Value = i64;
    fn value(self, call: Call) -> i64 {
        if call.is_wide() { self.0 } else { (self.0 as i32).into() }
    }
}

impl<T: fmt::Debug + Copy> Parameter for T {
    type Value = T;
    fn value(self, _: Call) -> T {
        self
    }
}
