//! Libraries whose kernels are machine code. Loading one is harmless, and so is whatever it does on the host.
//! The program stops where such a library first needs what we can't give it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::elf;
use crate::call_site;
use crate::records::tensors;

const PYTORCH: &str = "PyTorch's own kernels";

/// The name, how its files' names start, and a function by which it shows when it is linked statically.
const LIBRARIES: &[(&str, &str, &str)] = &[
    ("cuBLASLt", "libcublasLt", "cublasLtCreate"),
    ("cuBLAS", "libcublas", "cublasCreate_v2"),
    ("cuDNN", "libcudnn", "cudnnCreate"),
    ("cuFFT", "libcufft", "cufftPlanMany"),
    ("cuRAND", "libcurand", "curandCreateGenerator"),
    ("cuSPARSELt", "libcusparseLt", "cusparseLtInit"),
    ("cuSPARSE", "libcusparse", "cusparseCreate"),
    ("cuSOLVER", "libcusolver", "cusolverDnCreate"),
    ("cuTENSOR", "libcutensor", "cutensorCreate"),
    ("NCCL", "libnccl", "ncclCommInitRank"),
    ("NPP", "libnpp", "nppGetLibVersion"),
    ("nvJPEG", "libnvjpeg", "nvjpegCreate"),
    ("TensorRT", "libnvinfer", "createInferRuntime_INTERNAL"),
    (PYTORCH, "libtorch_cuda", ""),
];

fn name_of(path: &Path) -> Option<&'static str> {
    let file = path.file_name()?.as_bytes();
    LIBRARIES.iter().find(|(_, start, _)| file.starts_with(start.as_bytes())).map(|&(name, ..)| name)
}

pub const ADVICE: &str =
    "compute that step on the host or in a kernel of your own, or skip it under warpstep";

fn message(name: &str, path: &Path) -> String {
    let advice = match name {
        PYTORCH if !tensors::are_served() => {
            "make and compute tensors on the CPU, and copy them to the device for your own kernels"
        }
        _ => ADVICE,
    };
    let path = path.display();
    format!("the program reached {name} ({path}), and warpstep can't run machine code, only PTX; {advice}")
}

/// What to say of a kernel that can't be loaded, if it is in such a library.
pub fn owner(path: &Path) -> Option<String> {
    Some(message(name_of(path)?, path))
}

/// Whether an error from one of this library's launches becomes an exception that a Python program can outlive.
pub fn raises_exceptions(path: &Path) -> bool {
    name_of(path) == Some(PYTORCH) && tensors::are_served()
}

/// What to say if such a library made the current call. They call each other, and the outermost is the one
/// that the user knows of. PyTorch's host code copes with errors, so it doesn't count.
pub fn caller() -> Option<String> {
    let site = call_site::capture("");
    let paths = site.frames.iter().map(|&(binary, _)| Path::new(OsStr::from_bytes(&site.binaries[binary])));
    let named = paths.map_while(|path| Some((name_of(path).filter(|&name| name != PYTORCH)?, path)));
    named.last().map(|(name, path)| message(name, path))
}

/// What to say if a binary has such a library linked in.
pub fn linked_into(path: &Path) -> Option<String> {
    let file = elf::map_file(path)?;
    let functions = elf::functions(&file, false)?;
    let is_defined =
        |mark: &str| !mark.is_empty() && functions.iter().any(|&(_, name)| name == mark.as_bytes());
    let names: Vec<&str> =
        LIBRARIES.iter().filter(|(.., mark)| is_defined(mark)).map(|&(name, ..)| name).collect();
    let has_stand_in =
        |&(name, file, _): &(&str, &str, &str)| names.contains(&name) && prefix(file.as_bytes()).is_some();
    if LIBRARIES.iter().any(has_stand_in) {
        return Some(format!(
            "the program reached {} ({}), which is linked statically; link its shared library, for which \
             warpstep has a stand-in",
            names.join(" or "),
            path.display()
        ));
    }
    (!names.is_empty()).then(|| message(&names.join(" or "), path))
}

/// How a library's file's name starts after `lib`, which is how its functions' names start too.
pub const PREFIXES: [&str; 7] = ["cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"];

/// Other libraries whose names start so.
pub const OTHERS: [&str; 8] =
    ["cublasmp", "cudnn_", "cufftMp", "cufftw", "cusolverMg", "cusolverMp", "cusparseLt", "nccl-"];

/// What the names of a library's functions start with, if we stand in for it.
pub fn prefix(soname: &[u8]) -> Option<&'static str> {
    let name = soname.strip_prefix(b"lib")?;
    let is_its = |start: &&str| name.starts_with(start.as_bytes());
    PREFIXES.into_iter().find(is_its).filter(|_| !OTHERS.iter().any(is_its))
}
