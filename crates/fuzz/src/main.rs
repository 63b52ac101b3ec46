//! libFuzzer on the target that `WARPSTEP_FUZZ` names, in the working folder. run.sh is the way to start it.

#![cfg_attr(feature = "libfuzzer", no_main)]

use std::fs;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use warpstep_fuzz::{TARGETS, Target, swap_word};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("WARPSTEP_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("WARPSTEP_FUZZ names a target")
});

/// The place and the message of the input's first panic.
static PANIC: Mutex<Option<(String, String)>> = Mutex::new(None);

fn prepare() -> anyhow::Result<()> {
    fs::create_dir_all("faults")?;
    if !Path::new("corpus").exists() {
        let seeds = (TARGET.seeds)()?;
        fs::create_dir("corpus")?;
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed)?;
        }
    }
    // libFuzzer's own hook aborts, and one shallow fault would then use up the run in restarts.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!("{}-{}", at.file().replace('/', "-"), at.line()));
        let report = format!("{panic}\n{}", std::backtrace::Backtrace::capture());
        PANIC.lock().unwrap().get_or_insert((place.unwrap_or_default(), report));
    }));
    Ok(())
}

/// Keeps the shortest input for each place that panics.
fn try_input(input: &[u8]) {
    let _ = std::panic::catch_unwind(|| (TARGET.run)(input));
    let Some((place, report)) = PANIC.lock().unwrap().take() else { return };
    eprintln!("{report}");
    let path = format!("faults/panic-{place}");
    if !fs::metadata(&path).is_ok_and(|known| known.len() <= input.len() as u64) {
        fs::write(path, input).unwrap_or_else(|_| std::process::abort());
    }
}

/// Without libFuzzer, tries the files that are named.
#[cfg(not(feature = "libfuzzer"))]
fn main() -> anyhow::Result<()> {
    std::env::args_os().skip(1).try_for_each(|path| (TARGET.run)(&fs::read(path)?))
}

libfuzzer_sys::fuzz_target!(init: prepare().expect("the seeds can be made"), |input: &[u8]| try_input(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    let swapped = (TARGET.is_text && !seed.is_multiple_of(3)).then(|| swap_word(&data[..size], seed));
    match swapped.flatten().filter(|text| text.len() <= room) {
        Some(text) => {
            data[..text.len()].copy_from_slice(&text);
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, room),
    }
});
