//! A finding in the manner of a rustc error.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use check::{Finding, Kind, Location, Role, abbreviate};
use sources::Sources;

use super::presentation::Callers;
use super::printable;
use super::source::{self, Excerpt};

/// How many callers of each place are shown. The JSON report has them all.
const MAX_CALLERS: usize = 3;

/// `advice` is one more line of help, such as a command that opens the debugger at the finding.
pub fn render(
    sources: &Sources,
    finding: &Finding,
    advice: Option<&str>,
    callers: Callers,
    colour: bool,
) -> String {
    let title = Level::ERROR.primary_title(printable(&finding.message)).id(finding.kind.name());
    let label = finding.thread.map(|thread| thread.to_string());
    let own = finding.stacks(Role::Fault).next().unwrap_or_default();
    let most = |role| {
        let is_device = finding.kernel.is_some() && matches!(role, Role::Fault | Role::Other | Role::Source);
        (if is_device { callers.device } else { callers.host }).unwrap_or(MAX_CALLERS)
    };
    let own = stack(sources, own, most(Role::Fault), label, AnnotationKind::Primary);
    let mut error = Group::with_title(title).elements(own);
    error = error.elements(notes(sources, finding).iter().map(|note| Level::NOTE.message(printable(note))));

    let mut groups = vec![error];
    for (role, title) in roles(finding.kind) {
        for (index, places) in finding.stacks(role).enumerate() {
            let label = finding.others.get(index).filter(|_| role == Role::Other).map(ToString::to_string);
            let places = stack(sources, places, most(role), label, AnnotationKind::Context);
            groups.push(Group::with_title(Level::NOTE.secondary_title(title)).elements(places));
        }
    }
    let helps = finding.help.as_deref().map(printable).into_iter().chain(hints(finding));
    let helps = helps.chain(advice.map(str::to_owned));
    groups.extend(helps.map(|help| Group::with_title(Level::HELP.secondary_title(help))));

    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&groups) + "\n\n"
}

pub fn roles(kind: Kind) -> [(Role, &'static str); 8] {
    let traits = kind.traits();
    [
        (Role::Other, traits.other_label),
        (Role::Source, traits.source_label),
        (Role::Construct, "in this construct"),
        (Role::Mapped, "it was mapped here"),
        (Role::Node, "a kernel became a graph node here"),
        (Role::Allocated, "it was allocated here"),
        (Role::Freed, "it was freed here"),
        (Role::Launched, "the kernel was launched here"),
    ]
}

/// A stack's first place, then its callers in the user's code.
fn stack(
    sources: &Sources,
    places: &[Location],
    most: usize,
    label: Option<String>,
    kind: AnnotationKind,
) -> Vec<Element<'static>> {
    let Some(first) = places.first() else { return Vec::new() };
    let mut elements = place(sources, first, label, kind);
    for caller in all_callers(places).take(most) {
        let label = format!("called from `{}`", printable(&abbreviate(&caller.function)));
        elements.extend(place(sources, caller, Some(label), AnnotationKind::Context));
    }
    elements
}

/// The callers of a stack's first place that are worth showing.
pub fn callers(stack: &[Location]) -> impl Iterator<Item = &Location> {
    all_callers(stack).take(MAX_CALLERS)
}

fn all_callers(stack: &[Location]) -> impl Iterator<Item = &Location> {
    let callers = stack.iter().filter(|place| place.frame > stack[0].frame);
    callers.filter(|caller| caller.is_users() || caller.ptx.is_some())
}

fn place(
    sources: &Sources,
    location: &Location,
    label: Option<String>,
    kind: AnnotationKind,
) -> Vec<Element<'static>> {
    let (path, line) = (source::path(sources, location), location.line as usize);
    if let Some(Excerpt { text, span }) = Excerpt::at(sources, location) {
        let annotation = kind.span(span).label(label);
        return vec![Snippet::source(text).line_start(line).path(path).annotation(annotation).into()];
    }
    let origin = if line == 0 { Origin::path(path) } else { Origin::path(path).line(line) };
    let function = Some(&location.function).filter(|function| !function.is_empty());
    let label =
        label.or_else(|| function.map(|function| format!("in `{}`", printable(&abbreviate(function)))));
    [origin.into()].into_iter().chain(label.map(|label| Level::NOTE.message(label).into())).collect()
}

pub fn notes(sources: &Sources, finding: &Finding) -> Vec<String> {
    let mut notes = Vec::new();
    // What the user's line called, if the fault is inside a header.
    let mut stack = finding.locations.iter().filter(|place| place.role == Role::Fault);
    if let Some(shown) = stack.next()
        && let Some(called) = stack.find(|place| place.frame + 1 == shown.frame && place.has_source())
    {
        notes.push(format!(
            "inside `{}`, at {}",
            abbreviate(&called.function),
            source::position(sources, called)
        ));
    }
    if let Some(kernel) = &finding.kernel {
        notes.push(format!("in the kernel `{}`", abbreviate(kernel)));
    }
    if let [first, rest @ ..] = &finding.other_kernels[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        notes.push(format!("also in `{}`{more}", abbreviate(first)));
    }
    match (finding.address, &finding.object) {
        (Some(_), Some(object)) if finding.access.is_some() => {
            notes.push(format!("the address is at byte offset {} of the object", object.offset))
        }
        (Some(address), None) => notes.push(format!("the address is {address:#x}")),
        _ => {}
    }
    let stacks = [Role::Fault].into_iter().chain(roles(finding.kind).map(|(role, _)| role));
    let stacks = stacks.flat_map(|role| finding.stacks(role));
    let mut shown = Vec::from_iter(stacks.flat_map(|stack| stack.first().into_iter().chain(callers(stack))));
    shown.retain(|place| place.has_source());
    shown.sort_by_key(|place| &place.file);
    shown.dedup_by_key(|place| &place.file);
    notes.extend(shown.into_iter().filter_map(|place| {
        let change = sources.change(&place.file, &place.file)?;
        Some(format!(
            "the source `{}` {change}, so its lines may not be those that ran",
            source::path(sources, place)
        ))
    }));
    notes
}

pub fn hints(finding: &Finding) -> Vec<String> {
    let shown = finding.locations.chunk_by(|a, b| a.role == b.role).map(|stack| &stack[0]);
    let mut hints = Vec::new();
    if shown.clone().any(|place| place.ptx.is_some()) {
        let flags = finding.vocabulary().line_flags;
        let what =
            if shown.clone().any(|place| place.is_machine_code) { "an instruction" } else { "a line of PTX" };
        hints.push(format!("this is {what}; for source lines, build with {flags}"));
    }
    if shown.clone().any(|place| place.line == 0) {
        hints.push("for the source lines of host calls, build with `-g`, and don't strip".to_owned());
    }
    hints
}
