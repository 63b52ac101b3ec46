//! The built-in library: OpenCL C that is compiled in small parts, each when a program first needs it.

use std::fmt::Write;

use crate::cache::Key;
use crate::clang::Clang;
use crate::error::Error;

struct File {
    name: &'static str,
    text: &'static str,
    shape: Shape,
    /// The functions that it defines. A star stands for any ending. The first file that matches wins.
    functions: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// There is one part.
    Single,
    /// There is a part for each type of first argument.
    Typed,
    /// The same, and it is read once for each vector width.
    Vectors,
}

macro_rules! files {
    ($($shape:ident $($name:literal)+: $functions:literal,)*) => {
        &[$(File {
            name: concat!($($name),+),
            text: concat!($("#line 1 \"", $name, "\"\n", include_str!(concat!("../library/", $name))),+),
            shape: Shape::$shape,
            functions: $functions,
        }),*]
    };
}

const TYPES: &str = include_str!("../library/types.h");
const FILES: &[File] = files! {
    Single "work_items.cl": "get_work_dim get_global_* get_local_* get_enqueued_local_size get_group_id \
        get_num_groups barrier work_group_barrier wait_group_events mem_fence read_mem_fence write_mem_fence \
        atomic_work_item_fence __translate_sampler_initializer",
    Typed "atomics.cl": "atom_* atomic_*",
    Typed "pixels.h" "images.cl": "get_image_* read_image* write_image*",
    Vectors "conversions.cl": "convert_*",
    Vectors "copies.cl": "async_work_group_* prefetch",
    Vectors "floating.cl": "ceil copysign fabs fdim floor fma fmax fmin fract frexp ilogb ldexp logb mad maxmag \
        minmag modf nextafter rint round rsqrt sqrt trunc",
    Vectors "geometric.cl": "cross distance dot fast_* length normalize",
    Vectors "integer.cl": "abs abs_diff add_sat clz ctz hadd mad24 mad_hi mad_sat mul24 mul_hi nan popcount \
        rhadd rotate sub_sat upsample",
    Vectors "ranges.cl": "clamp degrees max min mix radians sign smoothstep step",
    Vectors "relational.cl": "all any bitselect is* select shuffle shuffle2 signbit",
    Vectors "transcendental.cl": "acos* asin* atan* cbrt cos* erf* exp* fmod half_* hypot lgamma* log* native_* \
        pow* remainder remquo rootn sin* tan* tgamma",
    Vectors "transfers.cl": "vload* vstore*",
};

/// With their codes in mangled names.
const ELEMENTS: [(&str, &str); 11] = [
    ("c", "char"),
    ("h", "uchar"),
    ("s", "short"),
    ("t", "ushort"),
    ("i", "int"),
    ("j", "uint"),
    ("l", "long"),
    ("m", "ulong"),
    ("Dh", "half"),
    ("f", "float"),
    ("d", "double"),
];
const IMAGES: [&str; 6] =
    ["image1d_array", "image1d_buffer", "image1d", "image2d_array", "image2d", "image3d"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    file: usize,
    element: &'static str,
    /// Of conversions, the type that they give.
    result: &'static str,
}

/// A mangled function's name and parameters. Any other symbol is all name.
pub fn split_symbol(symbol: &str) -> (&str, &str) {
    let split = |rest: &str| {
        let digits = rest.find(|c: char| !c.is_ascii_digit())?;
        Some((2 + digits, rest[..digits].parse::<usize>().ok()?))
    };
    let parts = symbol.strip_prefix("_Z").and_then(split);
    parts.and_then(|(start, length)| symbol[start..].split_at_checked(length)).unwrap_or((symbol, ""))
}

/// The type that the first parameter is, holds or points at.
fn first_element(mut parameters: &str) -> Option<&'static str> {
    const WRAPPERS: [&str; 12] =
        ["P", "K", "V", "U3AS1", "U3AS3", "U3AS4", "U7_Atomic", "Dv2_", "Dv3_", "Dv4_", "Dv8_", "Dv16_"];
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| parameters.strip_prefix(wrapper)) {
        parameters = rest;
    }
    let element = ELEMENTS.iter().find(|element| parameters.starts_with(element.0));
    element.map(|element| element.1).or_else(|| IMAGES.into_iter().find(|image| parameters.contains(image)))
}

impl Part {
    /// The part that would define this symbol, if it is a built-in function's.
    pub fn defining(symbol: &str) -> Option<Part> {
        let (name, parameters) = split_symbol(symbol);
        let matches =
            |pattern: &str| pattern.strip_suffix('*').map_or(name == pattern, |p| name.starts_with(p));
        let file = FILES.iter().position(|file| file.functions.split(' ').any(matches))?;
        let element = match FILES[file].shape {
            Shape::Single => "int",
            // The offset comes before the pointer.
            _ if name.starts_with("vload") => first_element(parameters.get(1..)?)?,
            _ => first_element(parameters)?,
        };
        let result = name.strip_prefix("convert_").unwrap_or_default();
        let result = ELEMENTS.iter().find(|element| result.starts_with(element.1)).map_or("", |it| it.1);
        Some(Part { file, element, result })
    }

    fn source(self) -> String {
        let Part { element, result, .. } = self;
        let File { text, shape, .. } = FILES[self.file];
        let mut source = format!(
            "#define T {element}\n#define T_{element}\n#define TO {result}\n#define TO_IS_{result}\n\
             #line 1 \"types.h\"\n{TYPES}"
        );
        let widths: &[u8] = if shape == Shape::Vectors { &[1, 2, 3, 4, 8, 16] } else { &[1] };
        for &width in widths {
            let (suffix, is_vector) = if width == 1 { (String::new(), 0) } else { (width.to_string(), 1) };
            write!(
                source,
                "#define WIDTH {width}\n#define N {suffix}\n#define IS_VECTOR {is_vector}\n{text}\
                 #undef WIDTH\n#undef N\n#undef IS_VECTOR\n"
            )
            .expect("a string takes any write");
        }
        source
    }

    pub fn bitcode(self, clang: &Clang) -> Result<Vec<u8>, Error> {
        const FLAGS: [&str; 5] =
            ["-cl-std=CL3.0", "-cl-fp32-correctly-rounded-divide-sqrt", "-O1", "-w", "-emit-llvm-bc"];
        let source = self.source();
        clang.cache().remember(Key::new(&(clang.identity(), FLAGS, &source)), || {
            let output = clang.opencl(FLAGS, source.as_bytes()).map_err(|error| match error {
                Error::Program(log) => Error::Unavailable(format!(
                    "{} cannot compile warpstep's built-in library ({} for {}); install clang 22\n{log}",
                    clang.path().display(),
                    FILES[self.file].name,
                    self.element
                )),
                other => other,
            });
            Ok(output?.bytes)
        })
    }
}

/// Changes whenever the library does.
pub fn version() -> Key {
    Key::new(&(TYPES, FILES.iter().map(|file| file.text).collect::<Vec<_>>()))
}
