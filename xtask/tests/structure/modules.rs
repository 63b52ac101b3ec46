//! A crate's modules, and which file defines what each of them names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Item, UseTree};

/// The names of a path, such as `crate`, `state` and `State`.
type Names = Vec<String>;

/// A module by its names from the crate's root, and one of its items.
pub type Definition = (Names, String);

#[derive(Default)]
struct Module {
    file: PathBuf,
    items: BTreeSet<String>,
    imports: BTreeMap<String, Vec<Names>>,
    globs: Vec<Names>,
    /// Every path in its code and its macros' arguments.
    mentions: BTreeSet<Names>,
    /// The types that it gives methods of their own, as opposed to a trait's.
    extended: Vec<Names>,
}

enum Target {
    Module(Names),
    Item(Definition),
}

#[derive(Default)]
pub struct Crate {
    modules: BTreeMap<Names, Module>,
}

impl Crate {
    /// Leaves out tests. `read` gives a file's text, if there is such a file.
    pub fn parse(root: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Crate {
        let mut parsed = Crate::default();
        parsed.add_file(Vec::new(), root, root.parent().unwrap(), read);
        parsed
    }

    fn add_file(&mut self, name: Names, file: &Path, folder: &Path, read: &dyn Fn(&Path) -> Option<String>) {
        let text = read(file).unwrap_or_else(|| panic!("cannot read {}", file.display()));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.add_module(name, file, folder, syntax.items, read);
    }

    fn add_module(
        &mut self,
        name: Names,
        file: &Path,
        folder: &Path,
        items: Vec<Item>,
        read: &dyn Fn(&Path) -> Option<String>,
    ) {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(child) if child.attrs.iter().any(is_for_tests) => {}
                Item::Mod(child) => {
                    let own = child.ident.to_string();
                    let (name, inner) = ([&name[..], std::slice::from_ref(&own)].concat(), folder.join(&own));
                    if let Some((_, items)) = child.content {
                        self.add_module(name, file, &inner, items, read);
                        continue;
                    }
                    let usual = [folder.join(format!("{own}.rs")), inner.join("mod.rs")];
                    let given = child.attrs.iter().find_map(path_of).map(|path| file.with_file_name(path));
                    let inner = given.as_deref().and_then(Path::parent).map_or(inner, Path::to_owned);
                    let found = given.or_else(|| usual.into_iter().find(|file| read(file).is_some()));
                    self.add_file(name, &found.expect("a module has a file"), &inner, read);
                }
                Item::Use(import) => {
                    let is_private = matches!(import.vis, syn::Visibility::Inherited);
                    module.add_import(Vec::new(), &import.tree, is_private);
                }
                item => module.add_item(&item),
            }
        }
        self.modules.insert(name, module);
    }

    /// For each file, the items of other files that it uses. A re-export is followed to the definition.
    pub fn uses(&self) -> BTreeMap<&Path, BTreeMap<&Path, BTreeSet<String>>> {
        let mut uses = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for (name, module) in &self.modules {
            let used = uses.entry(&*module.file).or_default();
            for (owner, item) in module.mentions.iter().filter_map(|path| self.definition(name, path)) {
                used.entry(&*self.modules[&owner].file).or_default().insert(item);
            }
            used.remove(&*module.file);
        }
        uses
    }

    /// The files in which each type has methods.
    pub fn methods(&self) -> BTreeMap<Definition, BTreeSet<&Path>> {
        let mut methods = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, module) in &self.modules {
            for path in &module.extended {
                // A macro may have defined it.
                let unknown = || (Vec::new(), path.last().unwrap().clone());
                methods
                    .entry(self.definition(name, path).unwrap_or_else(unknown))
                    .or_default()
                    .insert(&*module.file);
            }
        }
        methods
    }

    fn definition(&self, module: &Names, path: &[String]) -> Option<Definition> {
        match self.resolve(module, path, &mut Vec::new())? {
            Target::Item(definition) => Some(definition),
            Target::Module(_) => None,
        }
    }

    /// `open` has the look-ups that are under way, since globs may import each other.
    fn resolve(&self, from: &Names, path: &[String], open: &mut Vec<Definition>) -> Option<Target> {
        let mut module = from.clone();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => drop(module.pop()?),
                _ => match self.look_up(&module, name, index + 1 < path.len(), open) {
                    Some(Target::Module(inner)) => module = inner,
                    // A macro may have defined it, if the path has named the module.
                    None if index > 0 => return Some(Target::Item((module, name.clone()))),
                    other => return other,
                },
            }
        }
        Some(Target::Module(module))
    }

    /// A module and a function may have one name, so `is_prefix` says whether more of the path follows.
    fn look_up(
        &self,
        within: &Names,
        name: &str,
        is_prefix: bool,
        open: &mut Vec<Definition>,
    ) -> Option<Target> {
        let (module, definition) = (&self.modules[within], (within.clone(), name.to_owned()));
        let child = [&within[..], &[name.to_owned()]].concat();
        let child = self.modules.contains_key(&child).then_some(Target::Module(child));
        if open.contains(&definition) || is_prefix && child.is_some() {
            return child;
        }
        if module.items.contains(name) {
            return Some(Target::Item(definition));
        }
        open.push(definition);
        let mut imports = module.imports.get(name).into_iter().flatten();
        let found = imports.find_map(|path| self.resolve(within, path, open)).or(child).or_else(|| {
            module.globs.iter().find_map(|glob| match self.resolve(within, glob, open)? {
                Target::Module(other) => self.look_up(&other, name, is_prefix, open),
                Target::Item(_) => None,
            })
        });
        open.pop();
        found
    }
}

impl Module {
    /// A private import counts as a use by itself, since a trait's name need not occur again.
    fn add_import(&mut self, mut path: Names, tree: &UseTree, is_private: bool) {
        let (ident, alias) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.add_import(path, &inner.tree, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_import(path.clone(), it, is_private));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend((ident != "self").then(|| ident.to_string()));
        self.mentions.extend(is_private.then(|| path.clone()));
        self.imports.entry(alias.unwrap_or_else(|| path.last().unwrap().clone())).or_default().push(path);
    }

    fn add_item(&mut self, item: &Item) {
        let ident = match item {
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Macro(item) => item.ident.as_ref(),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            Item::Union(item) => Some(&item.ident),
            _ => None,
        };
        self.items.extend(ident.map(ToString::to_string));
        if let Item::Impl(block) = item
            && block.trait_.is_none()
            && let syn::Type::Path(ty) = &*block.self_ty
        {
            self.extended.push(ty.path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        self.add_mentions(quote::ToTokens::to_token_stream(item));
    }

    /// Goes by tokens, since much of the code is in macros' arguments.
    fn add_mentions(&mut self, tokens: TokenStream) {
        let (mut path, mut punctuation) = (Names::new(), String::new());
        for token in tokens {
            if let TokenTree::Punct(punct) = &token {
                punctuation.push(punct.as_char());
                continue;
            }
            let before = std::mem::take(&mut punctuation);
            if before != "::" || !matches!(token, TokenTree::Ident(_)) {
                self.mentions.insert(std::mem::take(&mut path));
            }
            let is_member = before.ends_with('.') && !before.ends_with("..");
            match token {
                TokenTree::Ident(ident) if !is_member => path.push(ident.to_string()),
                TokenTree::Group(group) => self.add_mentions(group.stream()),
                _ => {}
            }
        }
        self.mentions.insert(path);
    }
}

fn is_for_tests(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
}

/// The file of `#[path = "..."]`.
fn path_of(attribute: &syn::Attribute) -> Option<String> {
    let pair = attribute.meta.require_name_value().ok().filter(|pair| pair.path.is_ident("path"))?;
    let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) = &pair.value else { return None };
    Some(path.value())
}
