//! Fatbins, cubins, object files and archives.

use anyhow::Result;

use crate::seeds::nvcc;

pub fn run(input: &[u8]) -> Result<()> {
    Ok(ptx::load("input", input, device::CAPABILITY).map(drop)?)
}

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let builds = [
        "-fatbin -arch=sm_80",
        "-fatbin -arch=compute_80 --no-compress",
        "-fatbin -arch=compute_80 --compress-mode=speed",
        "-fatbin -gencode=arch=compute_80,code=sm_80 -lineinfo",
        "-cubin -arch=sm_80 -lineinfo",
        "-c -arch=compute_80",
        "-c -arch=compute_80 -rdc=true",
        "-lib -arch=compute_80",
    ];
    builds.into_iter().map(|flags| nvcc("../../../examples/saxpy.cu", flags)).collect()
}
