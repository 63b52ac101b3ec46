//! What legal PTX parses to.

use warpstep_ptx::Literal::{F32, F64, Int};
use warpstep_ptx::*;

use crate::{HANDWRITTEN, HEADER, after_header, parse_all};

fn variable<'m>(module: &'m Module, name: &str) -> &'m Variable {
    module.variables.iter().find(|variable| variable.name == name).unwrap()
}

fn address(offset: i64, generic: bool, byte: Option<u32>) -> Initial {
    Initial::Address(Box::new(InitialAddress { symbol: "table".into(), offset, generic, byte }))
}

fn kernel_statements(module: &Module) -> &[Statement] {
    &module.body(module.functions.len() - 1).unwrap().unwrap().statements
}

fn instructions(module: &Module) -> Vec<&Instruction> {
    let statements = kernel_statements(module).iter();
    statements
        .filter_map(|one| if let Statement::Instruction(one) = one { Some(one) } else { None })
        .collect()
}

#[test]
fn header_files_and_aliases() {
    let module = parse_all(HANDWRITTEN).unwrap();
    assert_eq!((module.version, module.address_size), ((8, 0), 64));
    assert_eq!(module.target, ["sm_80", "texmode_independent"]);
    assert_eq!(module.files.values().collect::<Vec<_>>(), ["/src/café.cu", r"C:\src\b.h"]);
    assert_eq!(module.aliases, [("double".into(), "twice".into())]);
}

#[test]
fn files_as_llvm_and_gcc_write_them() {
    let text =
        ".file 1 \"/dir\" \"a.cl\"\n.file 2 \"/dir\" \"/b.h\"\n.func f { .file 3 \"\\\"{c.c\"\n ret; }";
    let module = after_header(text).unwrap();
    assert_eq!(module.files.values().collect::<Vec<_>>(), ["/dir/a.cl", "/b.h", "\"{c.c"]);
}

#[test]
fn variables_and_initialisers() {
    let module = parse_all(HANDWRITTEN).unwrap();
    let table = variable(&module, "table");
    assert_eq!((table.linkage, table.size(), table.line), (Linkage::Visible, 16, 13));
    let dynamic = variable(&module, "dynamic");
    assert_eq!((dynamic.space, dynamic.size(), dynamic.alignment()), (Space::Shared, 0, 16));
    let (first, second) = (variable(&module, "first"), variable(&module, "second"));
    assert!(first.managed && second.managed && first.initializer.is_empty());
    assert_eq!(second.initializer, [Initial::Literal(Int(u64::MAX))]);
    let floats = [F64(1.5f64.to_bits()), F32((-1f32).to_bits()), F64(5f64.to_bits()), F64(2f64.to_bits())];
    assert_eq!(variable(&module, "pairs").initializer, floats.map(Initial::Literal));
    let pointers = [address(0, false, None), address(4, false, None), address(8, true, None)];
    assert_eq!(variable(&module, "pointers").initializer, pointers);
    let masked = [address(4, true, Some(0)), address(0, false, Some(1)), Initial::Literal(Int(6))];
    assert_eq!(variable(&module, "masked").initializer, masked);
    assert_eq!(variable(&module, "sampler").ty, Type::Opaque);
}

#[test]
fn short_inner_lists_are_padded() {
    let module = after_header(".global .s32 x[][2] = { {1}, {}, {3, 4}, {5} };").unwrap();
    assert_eq!(module.variables[0].dimensions, [4, 2]);
    assert_eq!(module.variables[0].initializer, [1, 0, 0, 0, 3, 4, 5].map(|n| Initial::Literal(Int(n))));
}

#[test]
fn numbered_names_outside_registers_are_spelled_out() {
    let module = after_header(".entry k { .param .u64 %P<2>; }").unwrap();
    let [Statement::Declare(first), Statement::Declare(second)] = kernel_statements(&module) else {
        panic!()
    };
    assert_eq!((first.name.as_str(), second.name.as_str(), second.count), ("%P0", "%P1", None));
}

#[test]
fn signatures() {
    let module = parse_all(HANDWRITTEN).unwrap();
    let summary: Vec<_> =
        module.functions.iter().map(|f| (f.name.as_str(), f.is_defined, f.returns.len())).collect();
    assert_eq!(summary, [("stop", false, 0), ("twice", true, 1), ("double", false, 1), ("tuned", true, 0)]);
    assert_eq!(module.body(0), Ok(None));
    let kernel = &module.functions[3];
    assert_eq!(
        (kernel.is_kernel, kernel.max_threads, kernel.required_threads),
        (true, Some([64, 2, 1]), None)
    );
    let layout: Vec<_> = kernel.params.iter().map(|param| (param.size(), param.alignment())).collect();
    assert_eq!(layout, [(1, 1), (8, 8), (20, 16)]);
}

#[test]
fn operands() {
    use Operand::{Coordinates, Element, List, Literal, Negated, Not, Offset, Pair, Vector};
    let name = |name: &str| Operand::Name(name.into());
    let at = |base: &str, offset| Operand::Address { base: Some(base.into()), offset };
    let expected = [
        ("mov.u32", vec![name("%r0"), name("%tid.x")]),
        ("ld.param.u64", vec![name("%rd0"), at("data", 0)]),
        ("setp.lt.s32", vec![Pair(Box::new([name("p"), name("q")])), name("%r0"), Literal(Int(31))]),
        ("ld.global.L1::no_allocate.v2.u32", vec![Vector(vec![name("%r1"), name("_")]), at("%rd0", -8)]),
        ("mov.b32", vec![name("a"), Literal(Int(31))]),
        ("ld.local.u16", vec![name("%r2"), at("halves", 6)]),
        (
            "ld.local.u16",
            vec![name("%r2"), Element { array: "halves".into(), index: "%r0".into(), offset: 1 }],
        ),
        ("mov.u64", vec![name("%rd1"), Offset("table".into(), 8)]),
        ("ld.local.u32", vec![name("%r2"), Operand::Address { base: None, offset: 16 }]),
        ("mov.f32", vec![name("v.x"), Literal(F64(0.001f64.to_bits()))]),
        ("vmad.s32.s32.s32", vec![name("%r3"), Negated("%r0.b1".into()), name("%r1"), name("%r2")]),
        ("and.pred", vec![name("q"), name("p"), Not("q".into())]),
        (
            "tex.2d.v4.f32.s32",
            vec![
                name("v"),
                Coordinates(vec![name("image"), name("sampler"), Vector(vec![name("%r0"), name("%r1")])]),
            ],
        ),
        ("mov.u64", vec![name("%rd1"), name("twice")]),
        ("call", vec![List(vec![name("a")]), name("%rd1"), List(vec![name("%r0")]), name("prototype")]),
        ("brx.idx", vec![name("a"), name("cases")]),
        ("ret", vec![]),
    ];
    let module = parse_all(HANDWRITTEN).unwrap();
    let found = instructions(&module);
    assert_eq!(
        found.iter().map(|one| (one.opcode.as_str(), one.operands.clone())).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(found[3].guard, Some(Not("p".into())));
}

#[test]
fn scopes_labels_and_locations() {
    let module = parse_all(HANDWRITTEN).unwrap();
    let statements = kernel_statements(&module);
    let open = statements.iter().position(|statement| *statement == Statement::Open).unwrap();
    assert!(matches!(&statements[open + 1], Statement::Declare(inner) if inner.name == "a"));
    assert_eq!(statements[open + 3], Statement::Close);
    assert!(matches!(&statements[0], Statement::Declare(bank) if bank.count == Some(4)));
    let targets = ["L0", "L1", "done"].map(Name::from).to_vec();
    let labels = statements.iter().filter(|statement| matches!(statement, Statement::Label(_)));
    assert!(labels.cloned().eq(targets.iter().cloned().map(Statement::Label)));
    assert!(statements.contains(&Statement::BranchTargets { name: "cases".into(), targets }));
    assert!(statements.contains(&Statement::Loc(Loc {
        position: Position { file: 2, line: 9, column: 1 },
        function_name: Some(("$name".into(), 2)),
        inlined_at: Some(Position { file: 1, line: 7, column: 3 }),
    })));
}

#[test]
fn lines_survive_any_encoding_of_the_text() {
    let padded = HANDWRITTEN.replace(".pragma \"nounroll\";\n\n", &"\n".repeat(600));
    let variants = [
        padded.clone().into_bytes(),
        format!("\u{feff}{}\0\0", padded.trim_end().replace('\n', "\r\n")).into_bytes(),
        [b"/* caf\xe9 */ ", padded.replacen("/*", "//", 1).as_bytes()].concat(),
    ];
    let line = padded.lines().position(|line| line.contains("brx.idx")).unwrap() as u32 + 1;
    for text in variants {
        let module = parse_all(text).unwrap();
        assert_eq!(instructions(&module)[15].line, line);
        assert_eq!(module.line_text(line).unwrap(), "brx.idx a, cases;");
        assert_eq!((module.line_text(0), module.line_text(padded.lines().count() as u32 + 1)), (None, None));
    }
}

#[test]
fn a_body_is_parsed_only_when_asked_for_and_by_any_thread() {
    let text = format!("{HEADER}.func bad {{ ? }}\n.func good {{ ret; }}\n.section .debug_info {{ ? }}");
    let module = Module::parse("lazy", text.as_bytes()).unwrap();
    let good = std::thread::scope(|scope| scope.spawn(|| module.body(1)).join().unwrap());
    assert_eq!(good.unwrap().unwrap().statements.len(), 1);
    assert_eq!(module.body(0).unwrap_err().line, 4);
    assert_eq!(module.debug_sections().unwrap_err().line, 6);
}
