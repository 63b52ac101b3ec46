//! Reads each kernel's arguments and attributes from the IR's metadata, and their layout from the PTX.

use std::collections::HashMap;

use crate::error::Error;
use crate::{Access, Argument, ArgumentKind, Kernel, Space, ir};

/// With their `cl_mem_object_type`.
const IMAGES: [(&str, u32); 6] = [
    ("image2d_t", 0x10f1),
    ("image3d_t", 0x10f2),
    ("image2d_array_t", 0x10f3),
    ("image1d_t", 0x10f4),
    ("image1d_array_t", 0x10f5),
    ("image1d_buffer_t", 0x10f6),
];

pub fn kernels(ir: &str, ptx: &str) -> Result<Vec<Kernel>, Error> {
    let nodes: HashMap<&str, &str> =
        ir.lines().filter_map(|line| line.strip_suffix('}')?.split_once(" = !{")).collect();
    let entries = ptx.split(".entry ").filter_map(|entry| entry.split_once(')')?.0.split_once('('));
    let entries: HashMap<&str, &str> = entries.collect();
    let described = |header| {
        kernel(header, &nodes, &entries).ok_or_else(|| {
            let name = ir::function_name(header).unwrap_or(header);
            Error::Program(format!("error: warpstep cannot read the parameters of the kernel `{name}`\n"))
        })
    };
    ir::kernel_headers(ir).map(described).collect()
}

fn kernel(header: &str, nodes: &HashMap<&str, &str>, entries: &HashMap<&str, &str>) -> Option<Kernel> {
    let node =
        |name: &str| nodes.get(header.split_once(&format!(" !{name} "))?.1.split(' ').next()?).copied();
    let numbers =
        |name| node(name).map(|node| node.split("i32 ").skip(1).map(|n| n.trim_end_matches([',', ' '])));
    let strings = |name| Some(node(name)?.split('"').skip(1).step_by(2).map(unescape).collect::<Vec<_>>());
    let name = ir::function_name(header)?;
    let symbol = ir::symbol(name);

    let (names, types) = (strings("kernel_arg_name")?, strings("kernel_arg_type")?);
    let (bases, qualifiers) = (strings("kernel_arg_base_type")?, strings("kernel_arg_type_qual")?);
    let (accesses, places) = (strings("kernel_arg_access_qual")?, layout(entries.get(&*symbol)?)?);
    let arguments = numbers("kernel_arg_addr_space")?.enumerate().map(|(index, space)| {
        let (&(offset, size), qualifiers) = (places.get(index)?, qualifiers.get(index)?);
        Some(Argument {
            name: names.get(index)?.clone(),
            type_name: types.get(index)?.clone(),
            kind: kind(bases.get(index)?, space, accesses.get(index)?),
            is_const: qualifiers.contains("const"),
            is_restrict: qualifiers.contains("restrict"),
            is_volatile: qualifiers.contains("volatile"),
            offset,
            size,
        })
    });

    let sizes = |name| Some(format!("{name}({})", numbers(name)?.collect::<Vec<_>>().join(",")));
    let hint = node("vec_type_hint").and_then(hinted_type).map(|name| format!("vec_type_hint({name})"));
    let attributes = [sizes("reqd_work_group_size"), sizes("work_group_size_hint"), hint];
    let required = numbers("reqd_work_group_size").map(|sizes| sizes.filter_map(|size| size.parse().ok()));
    Some(Kernel {
        name: unescape(name),
        symbol,
        arguments: arguments.collect::<Option<_>>()?,
        required_size: required.and_then(|sizes| sizes.collect::<Vec<_>>().try_into().ok()),
        attributes: attributes.into_iter().flatten().collect::<Vec<_>>().join(" "),
    })
}

/// The metadata numbers address spaces as SPIR does, whatever the target.
fn kind(base_type: &str, space: &str, access: &str) -> ArgumentKind {
    let access = if access == "write_only" { Access::WriteOnly } else { Access::ReadOnly };
    match (IMAGES.iter().find(|image| image.0 == base_type), space) {
        (Some(&(_, object_type)), _) => ArgumentKind::Image { object_type, access },
        _ if base_type == "sampler_t" => ArgumentKind::Sampler,
        (_, "1") => ArgumentKind::Pointer(Space::Global),
        (_, "2") => ArgumentKind::Pointer(Space::Constant),
        (_, "3") => ArgumentKind::Pointer(Space::Local),
        _ => ArgumentKind::Value,
    }
}

/// From a node such as `<4 x i32> poison, i32 0`, whose last number tells whether it is signed.
fn hinted_type(node: &str) -> Option<String> {
    let (width, rest) = node.strip_prefix('<').and_then(|rest| rest.split_once(" x ")).unwrap_or(("", node));
    let element = rest.split(['>', ' ']).next()?;
    let integers = [("i8", "char"), ("i16", "short"), ("i32", "int"), ("i64", "long")];
    Some(match integers.iter().find(|integer| integer.0 == element) {
        Some((_, name)) => format!("{}{name}{width}", if node.ends_with('1') { "" } else { "u" }),
        None => format!("{element}{width}"),
    })
}

/// The IR writes a byte as a backslash and two hexadecimal digits.
fn unescape(text: &str) -> String {
    let mut pieces = text.split('\\');
    let mut bytes: Vec<u8> = pieces.next().unwrap_or_default().into();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16).ok().into_iter().chain(rest.bytes()));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The offset and size of each parameter, from `.param .u64 .ptr ... a` or `.param .align 8 .b8 a[24]`.
fn layout(parameters: &str) -> Option<Vec<(u32, u32)>> {
    let mut end = 0u32;
    let place = |parameter: &str| {
        let (size, align) = match parameter.split_whitespace().collect::<Vec<_>>()[..] {
            [_, ".align", align, _, name] => {
                (name.split(['[', ']']).nth(1)?.parse().ok()?, align.parse().ok()?)
            }
            [_, ty, ..] => ty.get(2..)?.parse::<u32>().ok().map(|bits| (bits / 8, bits / 8))?,
            _ => return None,
        };
        let offset = end.checked_next_multiple_of(align)?;
        end = offset.checked_add(size)?;
        Some((offset, size))
    };
    parameters.split(',').filter(|parameter| !parameter.trim().is_empty()).map(place).collect()
}
