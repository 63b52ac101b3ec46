//! Runs pieces of assembly, each as a kernel, on given registers.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use amdgpu::Target;

use crate::support::{compile, generated, hipcc, run, warpstep};

/// What follows a thread's vector registers in its results.
pub const SCALARS: [&str; 20] = [
    "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "s12", "s13", "s14", "s15",
    "vcc_lo", "scc", "exec_lo", "vcc_hi",
];

pub struct Snippet {
    /// Instructions between semicolons. `v255` has the thread's number, and `s[80:81]` the arguments' address.
    pub code: String,
    /// For each thread, its first vector registers: a multiple of four.
    pub threads: Vec<Vec<u32>>,
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub target: Target,
    pub lanes: u32,
    pub flushes_singles: bool,
}

impl Machine {
    pub fn of(target: Target) -> Machine {
        Machine { target, lanes: target.lanes(), flushes_singles: false }
    }

    /// With the one argument that points at the registers.
    pub fn code_object(self, bodies: &[String]) -> PathBuf {
        let Machine { target, lanes, flushes_singles } = self;
        let own = match target.is_cdna() {
            true => ".amdhsa_accum_offset 256".to_owned(),
            false => format!(".amdhsa_wavefront_size32 {}", u32::from(lanes == 32)),
        };
        let (mut text, mut metadata) = (String::new(), String::new());
        for (index, body) in bodies.iter().enumerate() {
            let (name, body, denormals) =
                (format!("k{index}"), body.replace("; ", "\n"), if flushes_singles { 0 } else { 3 });
            writeln!(
                text,
                ".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n{body}\ns_endpgm\n.size {name},.-{name}\n\
                 .rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr {}\n.amdhsa_next_free_sgpr 100\n{own}\n\
                 .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 8\n.amdhsa_group_segment_fixed_size 8192\n\
                 .amdhsa_float_denorm_mode_32 {denormals}\n.end_amdhsa_kernel",
                if target.is_cdna() { 512 } else { 256 }
            )
            .unwrap();
            writeln!(
                metadata,
                "- {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, \
                 .group_segment_fixed_size: 8192, .private_segment_fixed_size: 0, .wavefront_size: {lanes}, .sgpr_count: 100, \
                 .vgpr_count: 256, .max_flat_workgroup_size: 1024, \
                 .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}]}}"
            )
            .unwrap();
        }
        let text = format!(
            "{text}.amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.target: amdgcn-amd-amdhsa--{target}\namdhsa.kernels:\n{metadata}...\n.end_amdgpu_metadata\n"
        );
        let mut clang = Command::new("clang-22");
        clang.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={target}")]);
        clang.args((lanes == 64).then_some("-mwavefrontsize64"));
        compile("snippets.co", clang.arg(generated("snippets.s", text)))
    }

    /// RDNA's assembler takes CDNA's names too.
    fn body(self, snippet: &Snippet) -> String {
        let (registers, wide) = (snippet.threads[0].len(), self.lanes == 64);
        let wait = if self.target == Target::Gfx1201 { "s_wait_idle" } else { "s_waitcnt 0" };
        let (mov, exec, saved) =
            if wide { ("s_mov_b64", "exec", "s[84:85]") } else { ("s_mov_b32", "exec_lo", "s84") };
        let stride = 4 * (registers + SCALARS.len());
        let mut code = format!(
            "s_mov_b64 s[80:81], s[0:1]; s_load_dwordx2 s[82:83], s[0:1], 0; v_mov_b32 v255, v0; \
             v_mul_u32_u24 v254, {stride}, v0; {mov} {saved}, {exec}; {wait}; "
        );
        let fours = |count: usize| (0..count).step_by(4).map(|at| (format!("v[{at}:{}]", at + 3), 4 * at));
        code.extend(
            fours(registers)
                .map(|(four, at)| format!("global_load_dwordx4 {four}, v254, s[82:83] offset:{at}; ")),
        );
        code.extend(
            SCALARS[..16].iter().chain(&["vcc_lo", "vcc_hi"]).map(|name| format!("s_mov_b32 {name}, 0; ")),
        );
        code += &format!(
            "{wait}; {}; s_cselect_b32 s86, 1, 0; s_mov_b32 s87, exec_lo; {mov} {exec}, {saved}; {wait}; ",
            snippet.code
        );
        for (index, name) in SCALARS.into_iter().enumerate() {
            code += &format!(
                "v_mov_b32 v{}, {}; ",
                registers + index,
                name.replace("scc", "s86").replace("exec_lo", "s87")
            );
        }
        let stores = fours(registers + SCALARS.len());
        code.extend(
            stores.map(|(four, at)| format!("global_store_dwordx4 v254, {four}, s[82:83] offset:{at}; ")),
        );
        code
    }

    /// For each snippet and each of its threads: the same vector registers afterwards, and then the [`SCALARS`].
    pub fn run(self, snippets: &[Snippet]) -> Vec<Vec<Vec<u32>>> {
        let object = self.code_object(&snippets.iter().map(|snippet| self.body(snippet)).collect::<Vec<_>>());
        let stride = |snippet: &Snippet| snippet.threads[0].len() + SCALARS.len();
        let mut cases = Vec::new();
        for snippet in snippets {
            cases.extend(
                [snippet.threads.len(), 4 * snippet.threads.len() * stride(snippet)].map(|size| size as u32),
            );
            cases.extend(
                snippet.threads.iter().flat_map(|registers| registers.iter().chain(&[0; SCALARS.len()])),
            );
        }
        let folder = tempfile::tempdir().unwrap();
        let [input, output] = ["cases", "results"].map(|name| folder.path().join(name));
        std::fs::write(&input, cases.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap();
        let launcher = hipcc("amd/launch.hip", "gfx942", &["--cuda-host-only", "-nogpuinc"]);
        run(warpstep(&["run", "--arch", self.target.name(), "--"])
            .args([&launcher, &object, &input, &output]))
        .exits(0);
        let bytes = std::fs::read(output).unwrap();
        let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let mut results = |snippet: &Snippet| {
            snippet.threads.iter().map(|_| words.by_ref().take(stride(snippet)).collect()).collect()
        };
        snippets.iter().map(&mut results).collect()
    }
}

/// The same well-mixed word for the same number.
pub fn mixed(number: u32) -> u32 {
    let product = u64::from(number ^ 0x9e37_79b9).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((product ^ product >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}
