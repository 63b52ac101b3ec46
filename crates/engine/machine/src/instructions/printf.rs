//! `printf`'s formats. As with NVIDIA's driver, the host's C library renders each number.

use std::ffi::{CString, c_char, c_int};

/// A larger width or precision is cut to this.
const WIDEST: i64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Cuda,
    /// Adds vectors, such as `%v4hlf`.
    OpenCl,
}

pub trait Arguments {
    /// Skips to the next multiple of `size` bytes.
    fn align(&mut self, size: u8);
    /// The next argument of `size` bytes.
    fn next(&mut self, size: u8) -> u64;
    /// The bytes at `address`, up to a zero or the limit.
    fn string(&mut self, address: u64, limit: usize) -> Vec<u8>;

    /// The same of the next argument.
    fn next_string(&mut self, limit: usize) -> Vec<u8> {
        match self.next(8) {
            0 => b"(null)".to_vec(),
            address => self.string(address, limit),
        }
    }
}

struct Parser<'f, 'a> {
    rest: &'f [u8],
    arguments: &'a mut dyn Arguments,
    dialect: Dialect,
    used: u32,
}

/// Appends the formatted text, and returns what `printf` does: in CUDA, how many arguments it used.
pub fn format(format: &[u8], dialect: Dialect, arguments: &mut dyn Arguments, out: &mut Vec<u8>) -> u32 {
    let mut parser = Parser { rest: format, arguments, dialect, used: 0 };
    loop {
        out.extend(parser.take_while(|byte| byte != b'%'));
        let start = parser.rest;
        if !parser.skip(b'%') || out.len() > crate::fault::MOST_OUTPUT {
            return if dialect == Dialect::Cuda { parser.used } else { 0 };
        }
        // What is no conversion is printed as it stands.
        out.extend(parser.conversion().as_deref().unwrap_or(&start[..start.len() - parser.rest.len()]));
    }
}

impl<'f> Parser<'f, '_> {
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'f [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|&&byte| wanted(byte)).count());
        self.rest = rest;
        taken
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn argument(&mut self, size: u8) -> u64 {
        self.used += 1;
        self.arguments.next(size)
    }

    fn number(&mut self) -> i64 {
        if self.skip(b'*') {
            return i64::from(self.argument(4) as i32).clamp(-WIDEST, WIDEST);
        }
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        digits.iter().fold(0, |value, digit| WIDEST.min(value * 10 + i64::from(digit - b'0')))
    }

    fn conversion(&mut self) -> Option<Vec<u8>> {
        let flags = self.take_while(|byte| b"-+ #0".contains(&byte));
        let width = self.number();
        let precision = if self.skip(b'.') { self.number() } else { -1 };
        let count = (self.dialect == Dialect::OpenCl && self.skip(b'v')).then(|| self.number());
        let length = self.take_while(|byte| b"hlLjzt".contains(&byte));
        let kind = *self.rest.split_off_first()?;
        let spec = |length: &[u8]| {
            CString::new([b"%", flags, b"*.*", length, &[kind]].concat())
                .expect("none of these bytes is zero")
        };
        macro_rules! render {
            ($length:expr, $value:expr) => {{
                let (spec, value) = (spec($length), $value);
                // SAFETY: the format has one conversion, built above, that takes just these three arguments.
                rendered(|buffer, size| unsafe {
                    libc::snprintf(buffer, size, spec.as_ptr(), width as c_int, precision as c_int, value)
                })
            }};
        }
        if let Some(count) = count {
            let is_float = b"fFeEgGaA".contains(&kind);
            if ![2, 3, 4, 8, 16].contains(&count) || !is_float && !b"diuoxX".contains(&kind) {
                return None;
            }
            let size = match length {
                b"hh" => 1,
                b"h" => 2,
                b"l" => 8,
                _ => 4,
            };
            let vector_size = size * (count as u8).next_power_of_two();
            self.arguments.align(vector_size);
            let elements = (0..count).map(|_| match (is_float, size, self.argument(size)) {
                (true, 2, bits) => render!(b"", half::f16::from_bits(bits as u16).to_f64()),
                (true, 4, bits) => render!(b"", f64::from(f32::from_bits(bits as u32))),
                (true, _, bits) => render!(b"", f64::from_bits(bits)),
                (false, 8, bits) => render!(b"ll", bits.cast_signed()),
                (false, 4, bits) => render!(b"", bits as c_int),
                (false, _, bits) => render!(if size == 1 { b"hh" } else { b"h" }, bits as c_int),
            });
            let text = elements.collect::<Vec<_>>().join(&b',');
            self.arguments.align(vector_size);
            return Some(text);
        }
        Some(match kind {
            b'%' => vec![b'%'],
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => match length {
                b"" | b"h" | b"hh" => render!(length, self.argument(4) as c_int),
                _ => render!(b"ll", self.argument(8).cast_signed()),
            },
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                render!(b"", f64::from_bits(self.argument(8)))
            }
            b'c' => render!(b"", self.argument(4) as c_int),
            b'p' => render!(b"", std::ptr::without_provenance::<u8>(self.argument(8) as usize)),
            b's' => {
                self.used += 1;
                let mut text = self.arguments.next_string(usize::try_from(precision).unwrap_or(usize::MAX));
                text.push(0);
                render!(b"", text.as_ptr())
            }
            _ => return None,
        })
    }
}

/// Calls `snprintf` with a buffer that is large enough.
fn rendered(print: impl Fn(*mut c_char, usize) -> c_int) -> Vec<u8> {
    let mut text = vec![0u8; 64];
    loop {
        let len = usize::try_from(print(text.as_mut_ptr().cast(), text.len())).unwrap_or(0);
        if len < text.len() {
            text.truncate(len);
            return text;
        }
        text.resize(len + 1, 0);
    }
}
