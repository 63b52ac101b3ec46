//! A module's top level: its header, variables, function signatures, files and sections.

use std::collections::HashMap;

use super::{Parsed, Parser, ascii, name_of};
use crate::lexer::{Kind, TextPosition, unescape};
use crate::module::DeferredBody;
use crate::{Function, Linkage, Module, Name, Variable};

/// Parses all but function bodies and the contents of sections.
pub(crate) fn declarations(parser: &mut Parser) -> Parsed<Module> {
    let module = parser.header()?;
    let mut builder = Builder { parser, module, functions: HashMap::new() };
    while builder.parser.token.kind != Kind::End {
        builder.directive()?;
    }
    Ok(builder.module)
}

struct Builder<'p, 'a> {
    parser: &'p mut Parser<'a>,
    module: Module,
    /// Indices into `module.functions`.
    functions: HashMap<Name, usize>,
}

impl Builder<'_, '_> {
    fn directive(&mut self) -> Parsed<()> {
        let Builder { parser, module, .. } = self;
        if parser.is(".version") {
            return Err(parser.error("a second `.version`; put each PTX module in a file of its own"));
        } else if parser.eat(".file") {
            let (number, path, size) = parser.file()?;
            module.files.insert(number, path);
            module.file_sizes.extend(size.map(|size| (number, size)));
        } else if parser.eat(".section") {
            let name = name_of(parser.symbol()?);
            parser.charge::<(Name, TextPosition)>(1)?;
            let (start, _) = parser.skip_block(&format!("section `{name}`"))?;
            module.deferred.sections.push((name, start));
        } else if parser.eat(".alias") {
            parser.charge::<(Name, Name)>(1)?;
            let alias = parser.name("a function's name")?;
            parser.expect(",")?;
            module.aliases.push((alias, parser.name("a function's name")?));
            parser.expect(";")?;
        } else if parser.eat(".target") {
            // A later `.target` only changes which features ptxas allows.
            parser.targets()?;
        } else if parser.eat(".pragma") {
            parser.pragma()?;
        } else if parser.eat(".loc") {
            parser.loc()?;
        } else if !parser.eat(";") {
            return self.symbols();
        }
        Ok(())
    }

    fn symbols(&mut self) -> Parsed<()> {
        let linkage = self.parser.linkage();
        if self.parser.is(".entry") || self.parser.is(".func") {
            self.function(linkage)
        } else if self.parser.at_declaration() {
            self.parser.declaration(linkage)?.into_iter().try_for_each(|variable| self.add_variable(variable))
        } else {
            Err(self.parser.expected("a directive such as `.entry`, `.func` or `.global`"))
        }
    }

    fn add_variable(&mut self, variable: Variable) -> Parsed<()> {
        let Module { variables, deferred, .. } = &mut self.module;
        let index = *deferred.variables.entry(variable.name.clone()).or_insert(variables.len());
        match variables.get_mut(index) {
            None => variables.push(variable),
            Some(_) if variable.linkage == Linkage::Extern => {}
            Some(earlier) if earlier.linkage == Linkage::Extern => *earlier = variable,
            Some(earlier) => {
                return Err(self.parser.defined_twice(&variable.name, earlier.line, variable.line));
            }
        }
        Ok(())
    }

    fn function(&mut self, linkage: Linkage) -> Parsed<()> {
        let function = self.parser.signature(linkage)?;
        let body = if function.is_defined {
            Some(self.skip_body(&function.name)?)
        } else if self.parser.eat(";") || self.parser.token.kind == Kind::Dotted {
            // ptxas lets a declaration go without its semicolon.
            None
        } else {
            return Err(self.parser.expected("`{` or `;`"));
        };
        let Module { functions, deferred, .. } = &mut self.module;
        let index = *self.functions.entry(function.name.clone()).or_insert(functions.len());
        match functions.get_mut(index) {
            None => {
                functions.push(function);
                deferred.bodies.push(body);
            }
            Some(_) if !function.is_defined => {}
            Some(earlier) if !earlier.is_defined => (*earlier, deferred.bodies[index]) = (function, body),
            Some(earlier) => {
                return Err(self.parser.defined_twice(&function.name, earlier.line, function.line));
            }
        }
        Ok(())
    }

    fn skip_body(&mut self, name: &str) -> Parsed<DeferredBody> {
        let (start, files) = self.parser.skip_block(&format!("the body of `{name}`"))?;
        // GCC names a file where it first needs it, even inside a function.
        for offset in files {
            let mut parser =
                Parser::new(self.parser.module, self.parser.text, TextPosition { offset, ..start }, 0);
            let (number, path, _) = parser.file()?;
            self.module.files.insert(number, path);
        }
        Ok(DeferredBody::at(start, &self.parser.text[start.offset..self.parser.token.at.offset]))
    }
}

impl Parser<'_> {
    fn header(&mut self) -> Parsed<Module> {
        if !self.eat(".version") {
            return Err(self.expected("`.version`, which starts every PTX module"));
        }
        let version = ascii(self.token.text).split_once('.');
        let version = version.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        let version = version.ok_or_else(|| self.expected("a version such as `8.0`"))?;
        self.advance();
        self.expect(".target")?;
        let target = self.targets()?;
        let line = self.token.at.line;
        let address_size = if self.eat(".address_size") { self.small_integer()? } else { 32 };
        if !matches!(address_size, 32 | 64) {
            return Err(self.error_at(line, "`.address_size` must be 32 or 64"));
        }
        Ok(Module {
            name: self.module.to_owned(),
            version,
            target,
            address_size,
            may_fuse: true,
            files: Default::default(),
            file_sizes: Default::default(),
            variables: Vec::new(),
            functions: Vec::new(),
            aliases: Vec::new(),
            deferred: Default::default(),
        })
    }

    pub(super) fn targets(&mut self) -> Parsed<Vec<Name>> {
        self.list(|parser| parser.name("a target such as `sm_80`"))
    }

    /// `1 "path"`, `1 "path", timestamp, size` or LLVM's `1 "directory" "path"`.
    pub(super) fn file(&mut self) -> Parsed<(u32, String, Option<u64>)> {
        let number = self.small_integer()?;
        let mut path = unescape(self.take(Kind::String, "a file name in quotes")?.text);
        if self.token.kind == Kind::String {
            let name = unescape(self.advance().text);
            if name.starts_with(b"/") {
                path.clear();
            } else if path.last().is_some_and(|&last| last != b'/') {
                path.push(b'/');
            }
            path.extend(name);
        }
        let (mut count, mut size) = (0, None);
        while self.eat(",") {
            let value = self.integer_literal()?;
            (count, size) = (count + 1, (count == 1 && value != 0).then_some(value));
        }
        self.charge::<(u32, String)>(1)?;
        Ok((number, String::from_utf8_lossy(&path).into_owned(), size))
    }

    /// Returns the mask of a `used_bytes_mask`. No other pragma changes what code does.
    pub(super) fn pragma(&mut self) -> Parsed<Option<u32>> {
        let strings = self.list(|parser| parser.take(Kind::String, "a string"))?;
        self.expect(";")?;
        Ok(strings.iter().find_map(|string| {
            let mask =
                str::from_utf8(string.text).ok()?.trim_matches('"').strip_prefix("used_bytes_mask")?.trim();
            mask.strip_prefix("0x").map_or(mask.parse(), |digits| u32::from_str_radix(digits, 16)).ok()
        }))
    }

    /// From `.entry` or `.func` up to the body or the semicolon.
    fn signature(&mut self, linkage: Linkage) -> Parsed<Function> {
        self.charge::<Function>(1)?;
        let keyword = self.advance();
        let is_kernel = keyword.text == b".entry";
        if self.eat(".attribute") {
            self.attributes()?;
        }
        let returns = if is_kernel { Vec::new() } else { self.parameters()? };
        let name = self.name("the function's name")?;
        let params = self.parameters()?;
        let (max_threads, required_threads, clusters) = self.tuning()?;
        let (is_defined, line) = (self.is("{"), keyword.at.line);
        Ok(Function {
            name,
            linkage,
            is_kernel,
            is_defined,
            returns,
            params,
            max_threads,
            required_threads,
            clusters,
            line,
        })
    }

    /// The directives after a parameter list. Only `.maxntid`, `.reqntid` and those on clusters bear on a launch.
    pub(super) fn tuning(&mut self) -> Parsed<(Extents, Extents, crate::Clusters)> {
        let mut clusters = crate::Clusters::default();
        let (mut max_threads, mut required_threads) = (None, None);
        loop {
            let directive = self.token.text;
            match directive {
                b".noreturn" | b".explicitcluster" | b".blocksareclusters" => {
                    clusters.is_explicit |= directive == b".explicitcluster";
                    clusters.fill_grid |= directive == b".blocksareclusters";
                    self.advance();
                }
                b".pragma" => {
                    self.advance();
                    self.pragma()?;
                }
                b".maxntid" => max_threads = Some(self.extents()?),
                b".reqntid" => required_threads = Some(self.extents()?),
                b".reqnctapercluster" => clusters.size = Some(self.extents()?),
                b".maxclusterrank" => clusters.most_blocks = Some(self.extents()?[0]),
                b".minnctapersm"
                | b".maxnctapersm"
                | b".maxnreg"
                | b".local_maxnreg"
                | b".abi_preserve"
                | b".abi_preserve_control" => {
                    self.extents()?;
                }
                _ => return Ok((max_threads, required_threads, clusters)),
            }
        }
    }

    /// A directive and its one to three numbers.
    fn extents(&mut self) -> Parsed<[u32; 3]> {
        self.advance();
        let mut extents = [self.small_integer()?, 1, 1];
        for extent in &mut extents[1..] {
            if self.eat(",") {
                *extent = self.small_integer()?;
            }
        }
        Ok(extents)
    }

    /// Jumps over `{ ... }`. Returns where its contents start, and the offset after each `.file` in it.
    pub(super) fn skip_block(&mut self, what: &str) -> Parsed<(TextPosition, Vec<usize>)> {
        if !self.is("{") {
            return Err(self.expected("`{`"));
        }
        let start = TextPosition { offset: self.token.at.offset + 1, line: self.token.at.line };
        let text = self.text;
        let mut files = Vec::new();
        let closed = self.lexer.skip_block(|quote| {
            let number =
                text[..quote].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t' | b'0'..=b'9'));
            let offset = quote - number.count();
            if text[..offset].ends_with(b".file") {
                files.push(offset);
            }
        });
        self.advance();
        match self.token.kind {
            _ if closed => Ok((start, files)),
            Kind::End => {
                Err(self.error_at(start.line, format!("{what} has no closing `}}`; is the PTX cut off?")))
            }
            _ => Err(self.expected("`}`")),
        }
    }

    fn defined_twice(&self, name: &str, first: u32, second: u32) -> crate::Error {
        self.error_at(second, format!("`{name}` is already defined on line {first}"))
    }
}

type Extents = Option<[u32; 3]>;
