//! The languages that expressions can be in.

use std::fmt;

use debuginfo::Language as Source;

use crate::Debugger;
use crate::scope::Scope;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    /// CUDA's too.
    Cpp,
    OpenCl,
    /// Numba's.
    Python,
}

impl Language {
    pub const ALL: [Language; 4] = [Language::C, Language::Cpp, Language::OpenCl, Language::Python];

    pub fn name(self) -> &'static str {
        match self {
            Language::C => "c",
            Language::Cpp => "c++",
            Language::OpenCl => "opencl",
            Language::Python => "python",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Scope<'_> {
    /// That of the code here. With no code to go by, it is CUDA's.
    pub fn language(&self) -> Language {
        match self.site.and_then(|site| self.modules.get(site.point.module)?.language()) {
            Some(Source::C) => Language::C,
            Some(Source::OpenCl) => Language::OpenCl,
            Some(Source::Python) => Language::Python,
            None => Language::Cpp,
        }
    }
}

impl Debugger {
    /// The language of expressions: the chosen one, or else the selected frame's.
    pub fn language(&self) -> Language {
        // Without a frame, the program's file need not be read to know this.
        let of_frame =
            || self.focus().map_or(Language::Cpp, |_| self.in_selected_scope(|scope| scope.language()));
        self.language.unwrap_or_else(of_frame)
    }

    pub fn chosen_language(&self) -> Option<Language> {
        self.language
    }

    /// `None` follows the frame.
    pub fn set_language(&mut self, language: Option<Language>) {
        self.language = language;
    }
}
