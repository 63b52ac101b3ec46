//! The Python frames behind an API call.
//!
//! Clients release the interpreter's lock around CUDA calls, and taking it back could deadlock with a
//! thread that holds it and waits for us. But a thread's own frames can't change while it is in a call, so
//! they are read in place, as `faulthandler` does. A version with no known layout gives no frames.

use std::ffi::{CStr, c_char, c_int};
use std::hash::Hasher;
use std::sync::OnceLock;

use protocol::ScriptFrame;

use super::interface::{Object, function, import};

const MAX_FRAMES: usize = 48;
/// Room for the frames of our adapters, which a site leaves out.
const MAX_HIDDEN: usize = 32;
const MAX_NAME: usize = 4096;

/// Byte offsets, from each version's headers.
struct Layout {
    version: &'static str,
    /// The pointers to follow from a thread's state to its innermost frame.
    innermost: &'static [usize],
    /// In a frame.
    previous: usize,
    code: usize,
    /// In a code object. The function's name comes next.
    file: usize,
    /// From 3.11 on: where a code object's instructions start, and a frame's owner.
    instructions_and_owner: Option<(usize, usize)>,
}

const INSTRUCTION_POINTER: usize = 56;
/// Frames with this owner or a later one stand for C code.
const OWNED_BY_C: u8 = 3;

#[rustfmt::skip]
const LAYOUTS: [Layout; 6] = [
    Layout { version: "3.9.", innermost: &[24], previous: 24, code: 32, file: 104, instructions_and_owner: None },
    Layout { version: "3.10.", innermost: &[24], previous: 24, code: 32, file: 104, instructions_and_owner: None },
    Layout { version: "3.11.", innermost: &[56, 8], previous: 48, code: 32, file: 112, instructions_and_owner: Some((184, 69)) },
    Layout { version: "3.12.", innermost: &[56, 0], previous: 8, code: 0, file: 112, instructions_and_owner: Some((192, 70)) },
    Layout { version: "3.13.", innermost: &[72], previous: 8, code: 0, file: 112, instructions_and_owner: Some((200, 70)) },
    Layout { version: "3.14.", innermost: &[72], previous: 8, code: 0, file: 112, instructions_and_owner: Some((208, 74)) },
];

/// None of these functions allocates, or needs the lock.
struct Interpreter {
    layout: &'static Layout,
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> Object,
    line_of_frame: unsafe extern "C" fn(Object) -> c_int,
    line_of_offset: unsafe extern "C" fn(Object, c_int) -> c_int,
    length: unsafe extern "C" fn(Object) -> isize,
    letters: unsafe extern "C" fn(Object, *mut u32, isize, c_int) -> *mut u32,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub(super) fn prepare() -> Option<()> {
    import! {
        fn Py_GetVersion() -> *const c_char;
        fn Py_IsInitialized() -> c_int;
        fn PyGILState_GetThisThreadState() -> Object;
        fn PyFrame_GetLineNumber(Object) -> c_int;
        fn PyCode_Addr2Line(Object, c_int) -> c_int;
        fn PyUnicode_GetLength(Object) -> isize;
        fn PyUnicode_AsUCS4(Object, *mut u32, isize, c_int) -> *mut u32;
    }
    // SAFETY: the version is a static string, and the other function is only looked for.
    let (version, is_debug_build) = unsafe {
        (
            CStr::from_ptr(Py_GetVersion()).to_string_lossy(),
            function::<Object>(c"_Py_NegativeRefcount").is_some(),
        )
    };
    // Their objects have longer headers.
    let is_special = is_debug_build || version.contains("free-threading");
    let layout = LAYOUTS.iter().find(|layout| version.starts_with(layout.version) && !is_special)?;
    let interpreter = Interpreter {
        layout,
        is_initialized: Py_IsInitialized,
        this_thread: PyGILState_GetThisThreadState,
        line_of_frame: PyFrame_GetLineNumber,
        line_of_offset: PyCode_Addr2Line,
        length: PyUnicode_GetLength,
        letters: PyUnicode_AsUCS4,
    };
    INTERPRETER.set(interpreter).ok()
}

/// An address in the interpreter's own code, if its frames can be read.
pub fn interpreter() -> Option<u64> {
    INTERPRETER.get().map(|interpreter| interpreter.line_of_frame as usize as u64)
}

/// Innermost first.
pub fn capture() -> Vec<ScriptFrame> {
    // SAFETY: the layout is this interpreter's, and the frames are this thread's.
    INTERPRETER.get().map_or(Vec::new(), |interpreter| unsafe { interpreter.frames() })
}

/// Tells this thread's stack from others, at far less cost than [`capture`]. A code object's address may be
/// reused, but hardly with those of its file's name, its own name and its table of lines too.
pub fn identify(hasher: &mut impl Hasher) {
    let Some(interpreter @ Interpreter { layout, .. }) = INTERPRETER.get() else { return };
    // SAFETY: as in `capture`. Only the addresses of the code's fields are read, and every version has these.
    unsafe {
        for frame in interpreter.walk().take(MAX_FRAMES + MAX_HIDDEN) {
            let code = field(frame, layout.code);
            let fields = [0, 8, 16, 24].map(|next| field(code, layout.file + next).addr());
            hasher.write_usize(fields.into_iter().fold(code.addr(), |sum, it| sum.rotate_left(13) ^ it));
            hasher.write_usize(match layout.instructions_and_owner {
                None => (interpreter.line_of_frame)(frame) as usize,
                Some(_) => field(frame, INSTRUCTION_POINTER).addr(),
            });
        }
    }
}

/// # Safety
/// `object` must be null, or have a pointer at that offset.
unsafe fn field(object: Object, offset: usize) -> Object {
    if object.is_null() {
        object
    } else {
        // SAFETY: the caller's promise. From 3.14 on a reference may have a flag in its lowest bit.
        unsafe { *object.byte_add(offset).cast::<Object>() }.map_addr(|it| it & !1)
    }
}

impl Interpreter {
    /// This thread's frames of Python code, innermost first.
    ///
    /// # Safety
    /// The layout must be right, and the result must not outlive the current call from Python.
    unsafe fn walk(&self) -> impl Iterator<Item = Object> {
        let (layout, found) = (self.layout, |frame: Object| (!frame.is_null()).then_some(frame));
        // SAFETY: a running frame keeps its callers alive.
        unsafe {
            let thread = ((self.is_initialized)() != 0).then(|| (self.this_thread)());
            let innermost =
                thread.map(|it| layout.innermost.iter().fold(it, |at, &offset| field(at, offset)));
            let frames = std::iter::successors(innermost.and_then(found), move |&it| {
                found(field(it, layout.previous))
            });
            frames.filter(move |frame| {
                layout
                    .instructions_and_owner
                    .is_none_or(|(_, owner)| *frame.byte_add(owner).cast::<u8>() < OWNED_BY_C)
            })
        }
    }

    /// # Safety
    /// The layout must be right.
    unsafe fn frames(&self) -> Vec<ScriptFrame> {
        let (layout, mut frames) = (self.layout, Vec::new());
        // SAFETY: a running frame keeps its code alive, and that keeps its names.
        unsafe {
            for frame in self.walk() {
                if frames.len() == MAX_FRAMES {
                    break;
                }
                let code = field(frame, layout.code);
                let line = match layout.instructions_and_owner {
                    None => (self.line_of_frame)(frame),
                    Some((start, _)) => {
                        let offset =
                            field(frame, INSTRUCTION_POINTER).addr().wrapping_sub(code.addr() + start);
                        (self.line_of_offset)(code, offset as c_int)
                    }
                };
                let [file, function] = [0, 8].map(|next| self.text(field(code, layout.file + next)));
                // Such names are those of the import machinery, of our adapters, and of `exec`'s strings.
                if line > 0 && !file.starts_with('<') {
                    let file =
                        std::path::absolute(&file).map_or(file, |path| path.to_string_lossy().into_owned());
                    frames.push(ScriptFrame { file, function, line: line as u32 });
                }
            }
        }
        frames
    }

    /// # Safety
    /// It must be a live string.
    unsafe fn text(&self, string: Object) -> String {
        // SAFETY: the caller's promise, and the buffer has room for every letter.
        unsafe {
            let length = (self.length)(string) as usize;
            if length > MAX_NAME {
                return "<long name>".to_owned();
            }
            let mut letters = vec![0; length];
            (self.letters)(string, letters.as_mut_ptr(), length as isize, 0);
            letters
                .into_iter()
                .map(|letter| char::from_u32(letter).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        }
    }
}
