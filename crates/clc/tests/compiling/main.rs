//! The compiler's interface, with the real clang. crates/warpstep/tests/opencl_c runs what it makes.

mod coverage;

use std::fs;
use std::path::Path;

use warpstep_clc::{
    Access, ArgumentKind, Binary, BinaryKind, Built, Error, Source, Space, build, compile, link, rebuild,
};

fn source(text: &str) -> Source<'_> {
    Source { text: text.as_bytes(), ..Source::default() }
}

fn built(text: &str, options: &str) -> Result<Built, Error> {
    build(source(text), options.as_bytes(), false)
}

fn object(text: &str, debug: bool) -> Binary {
    compile(source(text), b"", debug).unwrap().binary
}

#[test]
fn kernels_are_described_as_the_source_declares_them() {
    let text = "typedef struct { char a; double b; } Pair;
        typedef image3d_t Volume;
        __attribute__((reqd_work_group_size(4, 2, 1))) __attribute__((vec_type_hint(uint4)))
        kernel void größe(char c, float3 v, global const unsigned int *restrict in, local volatile int *near,
                          Pair pair, constant short *table, write_only image2d_t out, Volume volume, sampler_t s) {}
        kernel void _(void) {}";
    let kernels = built(text, "").unwrap().binary.kernels;
    let [first, second] = &kernels[..] else { panic!("{kernels:?}") };
    assert_eq!((&*first.name, &*second.name, second.argument_bytes()), ("größe", "_", 0));
    assert_eq!(first.required_size, Some([4, 2, 1]));
    assert_eq!(first.attributes, "reqd_work_group_size(4,2,1) vec_type_hint(uint4)");
    let arguments = first.arguments.iter().map(|it| (&*it.name, it.kind, it.offset, it.size));
    assert_eq!(
        arguments.collect::<Vec<_>>(),
        [
            ("c", ArgumentKind::Value, 0, 1),
            ("v", ArgumentKind::Value, 16, 16),
            ("in", ArgumentKind::Pointer(Space::Global), 32, 8),
            ("near", ArgumentKind::Pointer(Space::Local), 40, 8),
            ("pair", ArgumentKind::Value, 48, 16),
            ("table", ArgumentKind::Pointer(Space::Constant), 64, 8),
            ("out", ArgumentKind::Image { object_type: 0x10f1, access: Access::WriteOnly }, 72, 8),
            ("volume", ArgumentKind::Image { object_type: 0x10f2, access: Access::ReadOnly }, 80, 8),
            ("s", ArgumentKind::Sampler, 88, 8),
        ]
    );
    let (input, near) = (&first.arguments[2], &first.arguments[3]);
    assert_eq!((&*input.type_name, input.is_const, input.is_restrict), ("uint*", true, true));
    assert_eq!((near.is_volatile, near.is_const), (true, false));
}

#[test]
fn the_log_has_the_file_and_line_even_when_cached() {
    let path = Some(Path::new("/src/a \"quoted\" é.cl"));
    let text = b"\xef\xbb\xbf// caf\xe9\r\n#warning look\r\nkernel void k(global int *p) { *p = VALUE; }";
    for _ in 0..2 {
        let log = build(Source { text, path, headers: &[] }, b"-D VALUE=1", false).unwrap().log;
        assert!(log.starts_with("/src/a \"quoted\" é.cl:2:2: warning: look"), "{log}");
    }
    let Err(Error::Program(log)) = build(Source { text, path, headers: &[] }, b"-w", false) else { panic!() };
    assert!(log.starts_with("/src/a \"quoted\" é.cl:3:37: error: use of undeclared identifier"), "{log}");
}

#[test]
fn a_source_from_no_file_can_be_read_where_its_lines_say() {
    let text = "kernel void kept(global int *p) { *p = 1; }";
    let ptx = built(text, "").unwrap().binary.ptx;
    let path = ptx.split_once(".file").unwrap().1.split('"').nth(1).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), text);
}

#[test]
fn a_changed_or_shadowed_header_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let (near, far) = (folder.path().join("near by"), folder.path().join("far"));
    let options = format!("-I \"{}\" -I{}", near.display(), far.display());
    for (folder, value) in [(&far, "111111"), (&far, "222222"), (&near, "333333")] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("value.h"), value).unwrap();
        let text = "kernel void k(global int *p) { *p =\n#include <value.h>\n; }";
        assert!(built(text, &options).unwrap().binary.ptx.contains(value));
    }
}

#[test]
fn options_are_checked_and_stay_arguments() {
    let text =
        "constant char text[] = TEXT; kernel void k(global int *p) { *p = 1000 * sizeof text + (SUM); }";
    let ptx =
        built(text, r#"-DTEXT=\"$(x);\" -D "SUM=200 + 'A'" -Werror -cl-mad-enable"#).unwrap().binary.ptx;
    assert!(ptx.contains(" 6265;"), "{ptx}");
    for options in ["-o /dev/null", "@file", "-load x.so", "-Wl,-x", "-D", "-DA=\"b", "-cl-std=CL2.0"] {
        assert!(matches!(built("", options), Err(Error::Options(_))), "{options}");
    }
    assert!(matches!(link(&[&object("", false)], b"-enable-link-options"), Err(Error::Options(_))));
}

#[test]
fn what_older_compilers_accept_is_a_warning() {
    let text = "kernel void k(global float *p) { global float4 *wide = p; *wide = 0; }";
    assert!(built(text, "").unwrap().log.contains("warning: incompatible pointer types"));
    assert!(matches!(built(text, "-Werror"), Err(Error::Program(_))));
}

#[test]
fn every_kind_of_inline_function_has_a_body() {
    for (kind, debug) in ["", "static", "extern"].into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let text = format!(
            "{kind} inline int fibonacci(int n) {{ return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }}
             kernel void k(global int *p) {{ *p = fibonacci(*p); }}"
        );
        build(source(&text), b"", debug).unwrap();
    }
}

#[test]
fn objects_and_libraries_link() {
    let headers: &[(&[u8], &[u8])] = &[
        (b"../headers/twice.h", b"inline float twice(float x) { return 2 * x; }"),
        (b"../headers/twice.h", b"#error the first one counts"),
    ];
    for debug in [false, true] {
        let unit = |text: &str| {
            let text = format!("#include \"../headers/twice.h\"\n{text}");
            compile(Source { headers, ..source(&text) }, b"", debug).unwrap().binary
        };
        let callee =
            unit("constant float scale = 3; kernel void inner(global float *p) { *p = twice(sin(*p)); }");
        let caller = unit(
            "extern constant float scale; kernel void inner(global float *p);
             kernel void outer(global float *p) { inner(p); *p = twice(*p) * scale; }",
        );
        let library = link(&[&callee], b"-create-library").unwrap().binary;
        let library = Binary::from_bytes(&library.to_bytes()).unwrap();
        assert_eq!(library.kind, BinaryKind::Library);
        let whole = link(&[&caller, &library], b"").unwrap().binary;
        assert_eq!(whole.kernels.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["outer", "inner"]);
        let log = rebuild(&caller, b"").unwrap_err().log().to_owned();
        assert!(log.contains("`inner` is used but not") && log.contains("`scale` is used but not"), "{log}");
        let log = link(&[&callee, &library], b"").unwrap_err().log().to_owned();
        assert!(log.contains("multiply defined"), "{log}");
    }
}

#[test]
fn a_damaged_binary_is_refused() {
    let mut bytes = built("kernel void k(void) {}", "").unwrap().binary.to_bytes();
    assert!(Binary::from_bytes(&bytes).is_some());
    assert!(Binary::from_bytes(&bytes[..bytes.len() - 1]).is_none());
    bytes[100] ^= 1;
    assert!(Binary::from_bytes(&bytes).is_none());
}
