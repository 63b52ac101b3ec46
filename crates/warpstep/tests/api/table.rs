//! The manual's table of API functions. To accept a changed one, run this with `INSTA_UPDATE=always`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::{fixture, run, warpstep};

const HEAD: &str = "\
# API functions

This page is generated from warpstep's library by the test `api::table`. A name covers its `_v2`, `_ptsz`,
`_ptds` and `_spt` forms, except the driver's 32-bit forms from before CUDA 3.2.

A CUDA function that is not supported returns `cudaErrorNotSupported` or `CUDA_ERROR_NOT_SUPPORTED`, and its name
is printed once. A HIP one returns `hipErrorNotSupported` likewise. An OpenCL one gives the error that the standard sets for a device without that feature.
[Known gaps](../known-gaps.md) has the limits of the supported ones.
";

/// A function is in the first area with a word that its name has.
const AREAS: [(&str, &str); 14] = [
    ("Graphics and other APIs", "Graphics GL VDPAU External NvSci Cig"),
    ("Graphs and capture", "Graph Capture Capturing UserObject"),
    (
        "Sharing between processes",
        "Ipc Shareable ExportPointer ImportPointer Multicast LogicalEndpoint Fabric",
    ),
    ("Parts of a device", "Green ExecutionCtx DevResource DevSm Subgrid"),
    ("Arrays, images and textures", "Array Tex Surf Channel Image Sampler cpyAto toA"),
    ("Copies and fills", "Memcpy Memset Copy Fill EnqueueRead EnqueueWrite"),
    ("Pools", "Pool MallocAsync AllocAsync FreeAsync"),
    ("Memory", "Mem Malloc Free cudaHost hipHost Pointer Buffer SVM Pipe TensorMap"),
    ("Streams, queues and events", "Stream Event Queue Barrier Marker Flush Finish"),
    ("Kernels and launches", "Launch Kernel Func Occupancy Param Task"),
    ("Code", "Module Library Link Program Symbol Compiler"),
    ("Devices and contexts", "Device Ctx Context Platform Thread"),
    ("Tools", "Profiler Logs Coredump Checkpoint"),
    ("Other", "c h"),
];

/// Each exported function without its suffixes, and whether any form of it is supported.
fn functions() -> BTreeMap<String, bool> {
    let lists = ["api", "hip", "opencl"].map(|api| fixture(format!("../../shim/src/{api}/missing.rs")));
    let lists = lists.map(|path| fs::read_to_string(path).unwrap()).concat();
    let lacking: BTreeSet<&str> = lists.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let listing = r#"nm -D --defined-only --format=just-symbols "$OCL_ICD_FILENAMES""#;
    let mut functions = BTreeMap::new();
    for symbol in run(&mut warpstep(&["run", "sh", "-c", listing])).exits(0).stdout.lines() {
        // HIP's headers add a release's number to two names.
        let name = symbol.split('_').next().unwrap().trim_end_matches("R0000").trim_end_matches("R0600");
        // The one for private tables only finds out whom to name in its refusal.
        let is_refused = lacking.contains(symbol) || name.ends_with("GetExportTable");
        *functions.entry(name.to_owned()).or_default() |= !is_refused;
    }
    functions
}

fn section(title: &str, prefix: &str, functions: &BTreeMap<String, bool>) -> String {
    let mut rows: BTreeMap<&str, [Vec<String>; 2]> = BTreeMap::new();
    for (name, &is_supported) in functions {
        if name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase)) {
            let area = AREAS.iter().find(|(_, words)| words.split(' ').any(|word| name.contains(word)));
            rows.entry(area.unwrap().0).or_default()[usize::from(!is_supported)].push(format!("`{name}`"));
        }
    }
    let [supported, lacking] = [0, 1].map(|column| rows.values().map(|row| row[column].len()).sum::<usize>());
    assert!(supported > 50 && lacking > 0, "{rows:?}");
    let mut text =
        format!("\n## {title}\n\n{supported} of {} functions are supported.\n\n", supported + lacking);
    text += "| Area | Supported | Not supported |\n|---|---|---|\n";
    for (area, [supported, lacking]) in rows {
        text += &format!("| {area} | {} | {} |\n", supported.join(" "), lacking.join(" "));
    }
    text
}

#[test]
fn the_manual_lists_the_functions_that_the_library_has() {
    let (functions, page) = (functions(), fixture("../../../docs/reference/api-functions.md"));
    let apis = [("CUDA runtime", "cuda"), ("CUDA driver", "cu"), ("HIP", "hip"), ("OpenCL", "cl")];
    let text = HEAD.to_owned() + &apis.map(|(title, prefix)| section(title, prefix, &functions)).concat();
    if std::env::var_os("INSTA_UPDATE").is_some_and(|value| value == "always") {
        fs::write(&page, &text).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == text, "run this test with INSTA_UPDATE=always");
}
