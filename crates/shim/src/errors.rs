//! CUDA's error codes. The runtime and the driver number these alike, and so does HIP those that it has.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::{Mutex, PoisonError};

use protocol::{Failure, ImageProblem, Refusal};

use crate::error_names;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Whose names and numbers an error has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Runtime,
    Driver,
    Hip,
}

macro_rules! errors {
    ($($name:ident = $code:literal: $text:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Error { $($name = $code,)* }

        /// Scripts and tests search output for these short phrases, so they are the customary ones.
        fn customary_text(code: u32) -> Option<&'static CStr> {
            match code {
                0 => Some(c"no error"),
                $($code => Some($text),)*
                _ => None,
            }
        }
    };
}

errors! {
    InvalidValue = 1: c"invalid argument",
    OutOfMemory = 2: c"out of memory",
    NotInitialized = 3: c"initialization error",
    InvalidConfiguration = 9: c"invalid configuration argument",
    InvalidPitch = 12: c"invalid pitch argument",
    InvalidSymbol = 13: c"invalid device symbol",
    InvalidChannelDescriptor = 20: c"invalid channel descriptor",
    InvalidDirection = 21: c"invalid copy direction for memcpy",
    InvalidFilterSetting = 26: c"linear filtering needs texels that are read as floats",
    MissingConfiguration = 52: c"the launch has no configuration",
    InvalidDeviceFunction = 98: c"invalid device function",
    NoDevice = 100: c"no CUDA-capable device is detected",
    InvalidDevice = 101: c"invalid device ordinal",
    InvalidImage = 200: c"device kernel image is invalid",
    InvalidContext = 201: c"invalid device context",
    NoCodeForDevice = 209: c"no kernel image is available for execution on the device",
    UnsupportedLimit = 215: c"the device has no such limit",
    PeerAccessUnsupported = 217: c"peer access is not supported between these two devices",
    InvalidPtx = 218: c"the PTX could not be compiled",
    FileNotFound = 301: c"file not found",
    OperatingSystem = 304: c"OS call failed or operation not supported on this OS",
    InvalidHandle = 400: c"invalid resource handle",
    IllegalState = 401: c"the operation cannot be performed in the present state",
    LossyQuery = 402: c"the query would lose edge data",
    NotFound = 500: c"named symbol not found",
    NotReady = 600: c"device not ready",
    IllegalAddress = 700: c"an illegal memory access was encountered",
    LaunchOutOfResources = 701: c"too many resources requested for launch",
    LaunchTimeout = 702: c"the launch timed out and was terminated",
    PeerAccessAlreadyEnabled = 704: c"peer access is already enabled",
    PeerAccessNotEnabled = 705: c"peer access has not been enabled",
    ContextIsDestroyed = 709: c"context is destroyed",
    Assert = 710: c"device-side assert triggered",
    AlreadyRegistered = 712: c"the host memory is already registered",
    NotRegistered = 713: c"the host memory is not registered",
    Misaligned = 716: c"misaligned address",
    InvalidPc = 718: c"invalid program counter",
    LaunchFailure = 719: c"unspecified launch failure",
    CooperativeTooLarge = 720: c"too many blocks in cooperative launch",
    NotPermitted = 800: c"operation not permitted",
    NotSupported = 801: c"operation not supported",
    CaptureUnsupported = 900: c"operation not permitted when stream is capturing",
    CaptureInvalidated = 901: c"operation failed due to a previous error during capture",
    CaptureMerge = 902: c"the operation would merge two captures",
    CaptureUnmatched = 903: c"the capture began in another stream",
    CaptureUnjoined = 904: c"capturing stream has unjoined work",
    CaptureIsolation = 905: c"dependency created on uncaptured work in another stream",
    CaptureImplicit = 906: c"operation would make the legacy stream depend on a capturing blocking stream",
    CapturedEvent = 907: c"the event was last recorded in a capturing stream",
    CaptureWrongThread = 908: c"the capture began in another thread",
    GraphUpdateFailure = 910: c"the graph can't be updated in this way",
    InvalidClusterSize = 912: c"a kernel launch error has occurred due to cluster misconfiguration",
}

impl Error {
    pub fn code(self, api: Api) -> u32 {
        let known = match self {
            _ if api != Api::Hip => self,
            Error::Misaligned | Error::InvalidPc => Error::LaunchFailure,
            Error::NotPermitted => Error::IllegalState,
            Error::InvalidClusterSize => Error::InvalidConfiguration,
            _ if error_names::hip(self as u32).is_none() => Error::InvalidValue,
            _ => self,
        };
        known as u32
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::IllegalAddress => Error::IllegalAddress,
            Failure::Misaligned => Error::Misaligned,
            Failure::Assert => Error::Assert,
            Failure::BadTarget => Error::InvalidPc,
            Failure::Other => Error::LaunchFailure,
            Failure::Timeout => Error::LaunchTimeout,
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        match refusal {
            Refusal::InvalidValue => Error::InvalidValue,
            Refusal::OutOfMemory => Error::OutOfMemory,
            Refusal::NotFound => Error::NotFound,
            Refusal::AlreadyRegistered => Error::AlreadyRegistered,
            Refusal::BadImage(ImageProblem::Damaged, _) => Error::InvalidImage,
            Refusal::BadImage(ImageProblem::NoCodeForDevice, _) => Error::NoCodeForDevice,
            Refusal::BadImage(ImageProblem::Malformed, _) => Error::InvalidPtx,
            Refusal::Failed(failure) => failure.into(),
            Refusal::Fatal => Error::LaunchFailure,
        }
    }
}

/// Refuses an argument.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Error::InvalidValue) }
}

pub fn name(code: u32, api: Api) -> Option<&'static CStr> {
    let name = match (code, api) {
        (0, Api::Runtime) => "cudaSuccess\0",
        (0, Api::Driver) => "CUDA_SUCCESS\0",
        (0, Api::Hip) => "hipSuccess\0",
        (_, Api::Runtime) => error_names::runtime(code)?,
        (_, Api::Driver) => error_names::driver(code)?,
        (_, Api::Hip) => error_names::hip(code)?,
    };
    CStr::from_bytes_with_nul(name.as_bytes()).ok()
}

/// An error that we never return is described by the words of its name.
pub fn text(code: u32, api: Api) -> Option<&'static CStr> {
    static SPELLED: Mutex<BTreeMap<&CStr, &CStr>> = Mutex::new(BTreeMap::new());
    let name = name(code, api)?;
    let is_cudas =
        [Error::NoDevice, Error::InvalidPtx, Error::InvalidClusterSize].map(|it| it as u32).contains(&code);
    customary_text(code).filter(|_| api != Api::Hip || !is_cudas).or_else(|| {
        let mut spelled = SPELLED.lock().unwrap_or_else(PoisonError::into_inner);
        Some(spelled.entry(name).or_insert_with(|| Box::leak(words(name.to_bytes()).into_boxed_c_str())))
    })
}

fn words(name: &[u8]) -> CString {
    let prefixes = ["cudaError", "CUDA_ERROR_", "hipError"];
    let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes())).unwrap_or(name);
    let mut text = Vec::new();
    for (index, &letter) in name.iter().enumerate() {
        if letter.is_ascii_uppercase() && index > 0 && name[index - 1].is_ascii_lowercase() {
            text.push(b' ');
        }
        text.push(if letter == b'_' { b' ' } else { letter.to_ascii_lowercase() });
    }
    CString::new(text).unwrap_or_default()
}
