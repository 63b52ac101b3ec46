//! Which AMD GPU the device is to HIP. With no `--arch` it is one that the program has code for.

use codeobject::Bundle;
use protocol::{AmdGpu, ImageProblem, Refusal};

use crate::images;
use crate::records::code::Code;
use crate::state::State;

fn first_served(bundle: &Bundle) -> Option<AmdGpu> {
    AmdGpu::first(|gpu| bundle.entry_for(gpu).is_some())
}

/// An executable registers its code after its libraries, which may have code for every GPU.
fn chosen(state: &mut State) -> Option<AmdGpu> {
    let surveyed = |state: &State| {
        state.registry.libraries.values().rev().find_map(|library| match &library.code {
            Code::Registered(wrapper) => {
                first_served(&Bundle::parse(images::linked(wrapper.bytes()).ok()?).ok()?)
            }
            _ => None,
        })
    };
    state.choice.amd = state.choice.amd.or(state.settings().amd_gpu).or_else(|| surveyed(state));
    state.choice.amd
}

/// What the device presents itself as, for the program to learn.
pub fn told(state: &mut State) -> AmdGpu {
    let gpu = chosen(state).unwrap_or(AmdGpu::ALL[0]);
    *state.choice.amd.insert(gpu)
}

/// The code object that the device takes from an image. `None` if the image is not AMD's.
pub fn code_object(state: &mut State, name: &str, image: &[u8]) -> Result<Option<Vec<u8>>, Refusal> {
    let refusal = |problem, why: String| Refusal::BadImage(problem, format!("{name}: {why}"));
    let bundle = match Bundle::parse(image) {
        Err(codeobject::Error::Unrecognized) => return Ok(None),
        parsed => parsed.map_err(|error| refusal(ImageProblem::Damaged, error.to_string()))?,
    };
    let (asked, before) = (state.settings().amd_gpu, chosen(state));
    let serves = |gpu: &AmdGpu| bundle.entry_for(gpu.name()).is_some();
    let gpu = asked.or(before.filter(serves)).or_else(|| first_served(&bundle));
    let Some((gpu, entry)) = gpu.and_then(|gpu| Some((gpu, bundle.entry_for(gpu.name())?))) else {
        let targets = Vec::from_iter(bundle.entries.iter().map(|entry| entry.processor.clone()));
        return Err(refusal(ImageProblem::NoCodeForDevice, AmdGpu::no_code(&targets, asked)));
    };
    if let Some(before) = before.filter(|&before| before != gpu) {
        let (before, now) = (before.name(), gpu.name());
        state.note_once(format!(
            "the device goes from {before} to {now}, for the code of {name}; with `--arch {now}` the program \
             sees that from the start"
        ));
    }
    state.choice.amd = Some(gpu);
    Ok(Some(bundle.contents(entry).to_vec()))
}
