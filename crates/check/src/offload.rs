//! Findings in the words of OpenMP and OpenACC, with the clause that would mend each.

use engine::{Author, CodePoint, Fault, FaultKind, Hazard, Kernel, Model, Problem, Program, Race, Seat};
use serde::Deserialize;
use serde::ser::SerializeMap;

use crate::memory::bytes;
use crate::{Finding, Host, Kind, Location, ObjectClass, Role, Thread, opencl};

/// Where two entries match, the earlier wins.
const OPENMP_WORDS: &[(&str, &str)] = &[
    ("the kernel", "the target region"),
    ("a result in global memory", "a result"),
    ("that was freed", "that is no longer mapped"),
    ("block", "team"),
];
const OPENACC_WORDS: &[(&str, &str)] = &[
    ("the kernel", "the compute region"),
    ("a result in global memory", "a result"),
    ("that was freed", "that is no longer mapped"),
    ("block", "gang"),
];

/// The part of a stack that is the user's: their own frames up to the body of a construct, and the library
/// function that they called. What lies beyond differs between the threads that run one construct.
pub(crate) fn users_part(program: &Program, stack: &[CodePoint]) -> Vec<CodePoint> {
    let is_users = |point: &&CodePoint| program.author(point.module) == Author::User;
    let Some(first) = stack.iter().position(|point| is_users(&point)) else { return stack.to_vec() };
    let is_body = |point: &CodePoint| program.is_outlined(point.module, point.function);
    let end = stack.iter().position(is_body).map_or(stack.len(), |body| body + 1);
    let CodePoint { module, function, statement } = stack[first];
    // A library's source line would be shown in place of a line of the user's PTX.
    let has_lines = || !program.debug_info(module).frames_at(function, statement).is_empty();
    let called = stack[..first].last().filter(|_| has_lines());
    called.into_iter().chain(stack[..end].iter().filter(is_users)).copied().collect()
}

pub(crate) fn serialize_seat<S: serde::Serializer>(seat: &Option<Seat>, to: S) -> Result<S::Ok, S::Error> {
    let mut map = to.serialize_map(None)?;
    if let Some(seat) = seat {
        let [team, thread, lane] = match seat.model {
            Model::OpenMp => ["team", "omp_thread", "simd_lane"],
            Model::OpenAcc => ["gang", "worker", "vector_lane"],
        };
        map.serialize_entry(team, &seat.team)?;
        map.serialize_entry(thread, &seat.thread)?;
        seat.lane.iter().try_for_each(|number| map.serialize_entry(lane, number))?;
    }
    map.end()
}

pub(crate) fn deserialize_seat<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Seat>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Words {
        OpenMp { team: u32, omp_thread: u32, simd_lane: Option<u32> },
        OpenAcc { gang: u32, worker: u32, vector_lane: Option<u32> },
        Neither {},
    }
    Ok(match Words::deserialize(from)? {
        Words::OpenMp { team, omp_thread: thread, simd_lane: lane } => {
            Some(Seat { model: Model::OpenMp, team, thread, lane })
        }
        Words::OpenAcc { gang: team, worker: thread, vector_lane: lane } => {
            Some(Seat { model: Model::OpenAcc, team, thread, lane })
        }
        Words::Neither {} => None,
    })
}

impl Finding {
    pub(crate) fn in_words_of_model(
        mut self,
        model: Model,
        fault: &Fault,
        kernel: &Kernel,
        host: &dyn Host,
    ) -> Finding {
        let mut own = fault.seat.unwrap_or(Seat::at(model, fault.thread));
        let race = if let FaultKind::Hazard(Hazard::Race(race)) = &fault.kind { Some(race) } else { None };
        let between_lanes = race.is_some_and(|race| race.same_warp);
        own.lane = own.lane.or(between_lanes.then_some(fault.thread.thread.x));
        self.thread = self.thread.map(|thread| Thread { seat: Some(own), ..thread });
        for other in &mut self.others {
            let ([block, ..], [lane, thread, _]) = (other.block, other.thread);
            let team = if block == fault.thread.block.x { own.team } else { block };
            let lane = (model == Model::OpenAcc || between_lanes || lane != 0).then_some(lane);
            other.seat = Some(Seat { model, team, thread, lane });
        }
        if let Some(construct) = construct(kernel, host) {
            // GCC gives no line to a function that holds only what the clauses ask for.
            for place in self.locations.iter_mut().filter(|place| place.ptx.is_some()) {
                let (role, frame, function) = (place.role, place.frame, std::mem::take(&mut place.function));
                *place = Location { role, frame, function, ..construct.clone() };
            }
            self.name_mapping(&construct);
            self.locations.push(construct);
        }
        self.name_stacks();
        let words = if model == Model::OpenMp { OPENMP_WORDS } else { OPENACC_WORDS };
        let is_mapped = self.object.as_ref().is_some_and(|object| object.kind == ObjectClass::MappedSection);
        let words: Vec<_> =
            words.iter().copied().filter(|it| is_mapped || it.0 != "that was freed").collect();
        self.message = opencl::translate(&self.message, &words);
        self.help = self.help.map(|help| opencl::translate(&help, &words));
        match &fault.kind {
            _ if let Some(race) = race => self.explain_race(model, race, fault),
            FaultKind::Access { miss, .. } if miss.problem == Problem::Unmapped => {
                self.explain_pointer(model, host)
            }
            FaultKind::StackOverflow if model == Model::OpenMp => {
                self.help =
                    Some("libgomp gives a thread 128 KiB of stack; map large arrays instead".to_owned());
            }
            _ if is_mapped => self.explain_mapping(model),
            _ if self.kind == Kind::Uninitialized && self.object.is_none() => {
                let help = "local and `private` variables start unset: write it first, or use `firstprivate`";
                self.help = Some(help.to_owned());
            }
            _ => {}
        }
        self
    }

    /// A section's origin is a construct, whose callers are of no interest.
    fn name_mapping(&mut self, running: &Location) {
        if self.object.as_ref().is_some_and(|object| object.kind == ObjectClass::MappedSection) {
            let origin =
                self.locations.extract_if(.., |place| place.role == Role::Allocated).collect::<Vec<_>>();
            let other =
                origin.into_iter().next().filter(|it| (&it.file, it.line) != (&running.file, running.line));
            self.locations.extend(other.map(|place| Location { role: Role::Mapped, frame: 0, ..place }));
        }
    }

    /// The allocation that holds all the threads' stacks means nothing to the user.
    fn name_stacks(&mut self) {
        if let Some(stacks) = self.object.take_if(|object| object.kind == ObjectClass::Frame) {
            self.message = self.message.replace(&stacks.to_string(), "a local variable");
            self.locations.retain(|place| place.role != Role::Allocated);
            self.address = self.address.filter(|_| self.kind == Kind::Race);
        }
    }

    fn explain_race(&mut self, model: Model, race: &Race, fault: &Fault) {
        let [lane, thread, team] = model.levels();
        let level = usize::from(!race.same_warp) + usize::from(race.other.thread.block != fault.thread.block);
        let who = match level {
            0 => format!("another {lane} of its {thread}"),
            1 => format!("another {thread} of its {team}"),
            _ => format!("another {team}"),
        };
        if let Some((what, _)) = self.message.rsplit_once(" by ") {
            self.message = format!("{what} by {who}");
        }
        let (construct, otherwise) = match (model, level) {
            (Model::OpenMp, 0) => {
                ("`simd` construct", "if iterations depend on earlier ones, add `safelen` or drop `simd`")
            }
            (Model::OpenMp, 1) => ("`parallel` construct", "or else use `atomic`, `critical` or a `barrier`"),
            (Model::OpenMp, _) => ("`teams` construct", "or else use `atomic`, or two target regions"),
            (Model::OpenAcc, 0) => ("`vector` loop", "or else use `atomic`, or make the loop `seq`"),
            (Model::OpenAcc, 1) => ("`worker` loop", "or else use `atomic`, or make the loop `seq`"),
            (Model::OpenAcc, _) => ("`gang` loop", "or else use `atomic`, or two compute regions"),
        };
        self.help = Some(format!(
            "if this accumulates a result, add a `reduction` clause to the {construct}; \
             if it is a temporary, make it `private`; {otherwise}"
        ));
    }

    fn explain_pointer(&mut self, model: Model, host: &dyn Host) {
        // libgomp turns a pointer to nothing that is mapped into null, so its index is all that is left.
        let is_lost = host.has_lost_pointer() && self.address.is_some_and(|address| address >> 36 == 0);
        let Some(access) = self.access.filter(|_| is_lost || self.kind == Kind::HostPointer) else { return };
        let verb = self.message.split(" of ").next().unwrap_or_default();
        self.message =
            format!("{verb} of {} through a pointer to data that was never mapped", bytes(access.size));
        self.kind = Kind::HostPointer;
        let clause = if model == Model::OpenMp { "map(p[0:n])" } else { "copy(p[0:n])" };
        self.help = Some(format!(
            "map what it points to, as in `{clause}`; a pointer inside a structure or an array needs a section of its own"
        ));
    }

    fn explain_mapping(&mut self, model: Model) {
        let help = match (self.kind, model) {
            (Kind::OutOfBounds, _) => {
                "only the section in the clause is on the device: widen it, or mend the index; \
                 in C and C++ a section is `[first:length]`"
            }
            (Kind::Uninitialized, Model::OpenMp) => {
                "`map(from:)` and `map(alloc:)` copy nothing to the device: use `map(to:)` or `map(tofrom:)`, \
                 add a `target update to`, or write it before reading it"
            }
            (Kind::Uninitialized, Model::OpenAcc) => {
                "`copyout` and `create` copy nothing to the device: use `copyin` or `copy`, \
                 add an `update device`, or write it before reading it"
            }
            (Kind::UseAfterFree, _) => "keep it mapped for as long as regions use it",
            _ => return,
        };
        self.help = Some(help.to_owned());
    }
}

/// The directive that the running kernel came from.
fn construct(kernel: &Kernel, host: &dyn Host) -> Option<Location> {
    let called = host.launch_site().and_then(|site| host.call_site(site).into_iter().next());
    let frame = called.filter(|frame| frame.line != 0).or_else(|| kernel.construct())?;
    Some(Location::of(frame, Role::Construct))
}
