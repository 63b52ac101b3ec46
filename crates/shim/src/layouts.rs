//! Holds the structures that are written out here to the real headers of each release.
//!
//! Each module lists its own with [`layouts!`]. A test has a C++ compiler check every offset and size.

/// Each entry is `[Ours] == "Theirs" in RELEASES => { field: "theirs", ... }`, where the releases are a range of
/// `CUDART_VERSION`. `<=` in place of `==` says that ours is only a part of theirs: its start, or with
/// `@ BYTES;` after the name the part that is so far in.
macro_rules! layouts {
    ($(
        [$ours:ty] $relation:tt $theirs:literal $(@ $start:expr;)? in $releases:expr =>
        { $($field:tt $(. $inner:tt)* $([$index:expr])?: $name:literal),* $(,)? }
    )*) => {
        #[cfg(test)]
        const _: () = {
            use $crate::layouts::headers::{Layout, Listed};
            $(inventory::submit!(Listed(|| {
                // SAFETY: these structures hold only numbers and pointers that may be null.
                let ours: $ours = unsafe { std::mem::zeroed() };
                let layout = Layout::new(&ours, stringify!($relation), $theirs, 0 $(+ $start)?, $releases);
                layout$(.field(&ours.$field $(.$inner)* $([$index])?, $name))*
            }));)*
        };
    };
}
pub(crate) use layouts;

/// Each entry is `"THEIRS" => OURS`. Only HIP's are checked: CUDA's come and go with its releases.
macro_rules! enumerators {
    ($($theirs:expr => $ours:expr,)*) => {
        #[cfg(test)]
        inventory::submit!($crate::layouts::headers::Enumerators(&[$(($theirs, $ours)),*]));
    };
}
pub(crate) use enumerators;

#[cfg(test)]
pub mod headers {
    use std::ffi::OsStr;
    use std::io::Write;
    use std::ops::RangeBounds;
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};

    use xtask::toolkit::{Runtime, Toolkit};

    const INCLUDES: &str = "#include <cstddef>\n#include <cuda.h>\n#include <cuda_runtime_api.h>\n\
        #include <fatbinary_section.h>\n#include <CL/cl.h>\n";

    pub struct Listed(pub fn() -> Layout);
    inventory::collect!(Listed);

    pub struct Enumerators(pub &'static [(&'static str, u32)]);
    inventory::collect!(Enumerators);

    fn is_hips(name: &str) -> bool {
        name.to_lowercase().starts_with("hip")
    }

    fn assert_compiles(source: &str, options: &[&OsStr]) {
        let mut compiler = Command::new("g++");
        compiler.args(["-std=c++17", "-w", "-fsyntax-only", "-xc++", "-"]).args(options);
        let mut compiler = compiler.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        let compiled = compiler.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&compiled.stderr);
        let failed =
            (1..).zip(source.lines()).filter(|(line, _)| errors.contains(&format!("<stdin>:{line}:")));
        assert!(compiled.status.success(), "{options:?}: {:#?}\n{errors}", Vec::from_iter(failed));
    }

    pub struct Layout {
        theirs: &'static str,
        /// Where their structure would start, given where ours is.
        base: usize,
        releases: Vec<u32>,
        assertions: String,
    }

    impl Layout {
        pub fn new<T>(
            ours: &T,
            relation: &str,
            theirs: &'static str,
            start: usize,
            releases: impl RangeBounds<u32>,
        ) -> Layout {
            Layout {
                theirs,
                base: std::ptr::from_ref(ours).addr() - start,
                releases: Runtime::VERSIONS.into_iter().filter(|it| releases.contains(it)).collect(),
                assertions: format!(
                    "static_assert({} {relation} sizeof({theirs}));\n",
                    start + size_of::<T>()
                ),
            }
        }

        pub fn field<T>(mut self, field: &T, name: &str) -> Layout {
            let (theirs, offset) = (self.theirs, std::ptr::from_ref(field).addr() - self.base);
            self.assertions += &format!(
                "static_assert(offsetof({theirs}, {name}) == {offset} && sizeof({theirs}{{}}.{name}) == {});\n",
                size_of::<T>()
            );
            self
        }
    }

    #[test]
    fn layouts_are_those_of_the_headers() {
        let toolkit = Toolkit::find_or_install().unwrap();
        let layouts: Vec<Layout> = inventory::iter::<Listed>().map(|listed| listed.0()).collect();
        assert!(layouts.len() > 50 && layouts.iter().all(|layout| !layout.releases.is_empty()));
        for Runtime { version, include, .. } in Runtime::install_all().unwrap() {
            let current = layouts.iter().filter(|it| !is_hips(it.theirs) && it.releases.contains(&version));
            let assertions: String = current.map(|layout| layout.assertions.as_str()).collect();
            let source = format!("{INCLUDES}static_assert(CUDART_VERSION == {version});\n{assertions}");
            let others = toolkit.root.join("include");
            assert_compiles(
                &source,
                &["-I".as_ref(), include.as_ref(), "-idirafter".as_ref(), others.as_ref()],
            );
        }
    }

    #[test]
    fn layouts_and_enumerators_are_those_of_hips_headers() {
        let layouts = inventory::iter::<Listed>().map(|listed| listed.0()).filter(|it| is_hips(it.theirs));
        let names =
            inventory::iter::<Enumerators>().flat_map(|list| list.0).filter(|(name, _)| is_hips(name));
        let numbers = names.map(|(name, number)| format!("static_assert({name} == {number});\n"));
        let assertions: String = layouts.map(|layout| layout.assertions).chain(numbers).collect();
        assert!(assertions.lines().count() > 200);
        let source = format!("#include <cstddef>\n#include <hip/hip_runtime_api.h>\n{assertions}");
        let include = xtask::hip::Hip::install().unwrap().include;
        assert_compiles(&source, &["-D__HIP_PLATFORM_AMD__".as_ref(), "-I".as_ref(), include.as_ref()]);
    }

    fn sources(path: &Path) -> Vec<(PathBuf, String)> {
        if !path.is_dir() {
            return vec![(path.into(), std::fs::read_to_string(path).unwrap())];
        }
        path.read_dir().unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect()
    }

    /// The structures with C's layout, in a folder's files, that their file doesn't list. Those of `records` are
    /// listed beside the calls that take them. One that is in no header of CUDA's says whose it is, in a comment
    /// after its attribute.
    fn unlisted(folder: &Path) -> Vec<String> {
        let files = sources(folder);
        let list_of = |text: &String| text.split_once("layouts! {").map_or("", |(_, list)| list).to_owned();
        let all: String = files.iter().map(|(_, text)| list_of(text)).collect();
        let mut names = Vec::new();
        for (path, text) in &files {
            let list = if path.starts_with(folder.join("records")) { all.clone() } else { list_of(text) };
            for rest in text.split("\n#[repr(C)]\n").skip(1) {
                let (_, name) = rest.split_once("struct ").unwrap();
                let name = name.split(|it: char| !it.is_alphanumeric()).next().unwrap();
                if ![']', '<'].iter().any(|end| list.contains(&format!("[{name}{end}"))) {
                    names.push(format!("{name} in {}", path.display()));
                }
            }
        }
        names
    }

    #[test]
    fn every_structure_is_listed() {
        assert_eq!(unlisted(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")), [""; 0]);
    }
}
