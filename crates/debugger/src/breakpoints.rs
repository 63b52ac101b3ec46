//! The user's breakpoints, and the test of them in each lane.

use std::collections::{BTreeMap, HashMap};

use debuginfo::DebugInfo;
use engine::{CodeAddress, Lanes, Program, WarpView};
use sources::Sources;

use crate::expression::{self, Evaluator, Expression};
use crate::frame::{locate, modules_of};
use crate::lane_filter::LaneFilter;
use crate::message::{Logpoints, Message, Printer};
use crate::scope::{Scope, Site};
use crate::{CodeLocation, Error, LocationSpec, Result, Watch};

/// The number of the breakpoint that stops a kernel as it starts. The user never sees it.
pub(crate) const AT_LAUNCH: u32 = u32::MAX;

#[derive(Debug, Clone)]
pub struct Breakpoint {
    pub number: u32,
    /// The place as the user wrote it.
    pub written: String,
    pub condition: Option<String>,
    /// Deleted by its first hit.
    pub is_temporary: bool,
    pub is_enabled: bool,
    /// How many stops it has made in this run.
    pub hits: u64,
    /// How many more of its stops are let pass.
    pub ignore_count: u64,
    /// With one it never stops, but prints this in each thread.
    pub message: Option<Message>,
    /// With one it is a watchpoint on the expression `written`, and has no place.
    pub watch: Option<Watch>,
    /// Empty while it is pending.
    pub locations: Vec<CodeLocation>,
    place: LocationSpec,
    /// By the program's id.
    sites: HashMap<u64, Vec<Site>>,
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    by_number: BTreeMap<u32, Breakpoint>,
    last_number: u32,
    pub last_stop: Vec<u32>,
    pub printer: Option<Printer>,
}

impl Breakpoint {
    pub fn new(written: &str, place: LocationSpec) -> Breakpoint {
        Breakpoint {
            number: 0,
            written: written.to_owned(),
            condition: None,
            is_temporary: false,
            is_enabled: true,
            hits: 0,
            ignore_count: 0,
            message: None,
            watch: None,
            locations: Vec::new(),
            place,
            sites: HashMap::new(),
        }
    }

    /// Looks for its code among what is known now, and checks that `condition` makes sense there.
    pub(crate) fn resolve(
        &mut self,
        condition: Option<String>,
        code: &crate::code::Code,
        history: &crate::History,
    ) -> Result<()> {
        for modules in code.by_program().iter().filter(|_| self.watch.is_none()) {
            let sites = self.place.sites(&code.sources, modules)?;
            if let Some(text) = &condition {
                // A template's instances differ, so one that accepts the condition is enough.
                let check = |&site| {
                    let scope = Scope { modules, site: Some(site), thread: None };
                    Evaluator::new(&scope, history).check_condition(&expression::parse(text, &scope)?)
                };
                if let Some(first) = sites.first().filter(|_| !sites.iter().any(|site| check(site).is_ok())) {
                    check(first)?;
                }
            }
            if let Some(message) = &self.message {
                let check =
                    |&site| message.check(&Scope { modules, site: Some(site), thread: None }, history);
                sites.iter().map(check).reduce(|first, later| later.or(first)).transpose()?;
            }
            if !sites.is_empty() {
                self.locations = sites.iter().filter_map(|&site| locate(modules, site)).collect();
                break;
            }
        }
        self.condition = condition;
        Ok(())
    }

    /// Convenience variables look the same.
    fn names_registers(&self) -> bool {
        let message = self.message.as_ref().map(|message| &message.written);
        let texts = self.condition.iter().chain(message).chain(self.watch.as_ref().map(|_| &self.written));
        texts.flat_map(|text| text.split('$').skip(1)).any(|name| name.starts_with(char::is_alphabetic))
    }

    pub(crate) fn place(&self) -> &LocationSpec {
        &self.place
    }
}

impl Breakpoints {
    pub fn add(&mut self, breakpoint: Breakpoint) -> &Breakpoint {
        self.last_number += 1;
        self.by_number
            .entry(self.last_number)
            .or_insert(Breakpoint { number: self.last_number, ..breakpoint })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Breakpoint> {
        self.by_number.range(..AT_LAUNCH).map(|(_, breakpoint)| breakpoint)
    }

    /// Stops once at the start of a kernel, or with none takes that back.
    pub fn stop_in(&mut self, kernel: Option<&str>) {
        self.by_number.remove(&AT_LAUNCH);
        if let Some(name) = kernel {
            let start = Breakpoint::new(name, LocationSpec::Function { file: None, name: name.to_owned() });
            self.by_number.insert(AT_LAUNCH, Breakpoint { number: AT_LAUNCH, is_temporary: true, ..start });
        }
    }

    /// Counts a hit of the breakpoint if that is one to ignore.
    pub fn ignores(&mut self, number: u32) -> bool {
        let ignoring = self.by_number.get_mut(&number).filter(|it| it.is_enabled && it.ignore_count > 0);
        ignoring.map(|it| (it.hits, it.ignore_count) = (it.hits + 1, it.ignore_count - 1)).is_some()
    }

    pub fn get_mut(&mut self, number: u32) -> Result<&mut Breakpoint> {
        self.by_number.get_mut(&number).ok_or(Error::NoSuchBreakpoint(number))
    }

    pub fn remove(&mut self, number: u32) -> Result<()> {
        self.get_mut(number)?;
        self.by_number.remove(&number);
        Ok(())
    }

    pub fn start_run(&mut self) {
        self.stop_in(None);
        self.by_number.retain(|_, it| it.watch.as_ref().is_none_or(|watch| watch.owner.is_none()));
        for breakpoint in self.by_number.values_mut() {
            breakpoint.hits = 0;
            breakpoint.sites.clear();
        }
    }

    /// Counts a stop at these breakpoints, and gives the first that still exists and is enabled.
    pub fn count_hit(&mut self, numbers: &[u32]) -> Option<Breakpoint> {
        let mut first = None;
        for number in numbers {
            if self.ignores(*number) {
                continue;
            }
            let Some(breakpoint) = self.by_number.get_mut(number).filter(|breakpoint| breakpoint.is_enabled)
            else {
                continue;
            };
            breakpoint.hits += 1;
            self.last_stop.extend(Some(*number).filter(|&number| number != AT_LAUNCH));
            first.get_or_insert_with(|| breakpoint.clone());
            if breakpoint.is_temporary {
                self.by_number.remove(number);
            }
        }
        first
    }

    /// The enabled breakpoints in one program, with their conditions parsed.
    pub fn arm(&mut self, sources: &Sources, program: &Program) -> Result<Armed> {
        let modules = modules_of(program);
        let mut armed = Armed::default();
        armed.logpoints.printer.clone_from(&self.printer);
        armed.names_registers = self.iter().any(|it| it.is_enabled && it.names_registers());
        for breakpoint in self.by_number.values_mut().filter(|it| it.is_enabled && it.watch.is_none()) {
            let sites = match breakpoint.sites.entry(program.id()) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(free) => {
                    free.insert(breakpoint.place.sites(sources, &modules)?)
                }
            };
            if breakpoint.locations.is_empty() {
                breakpoint.locations = sites.iter().filter_map(|&site| locate(&modules, site)).collect();
            }
            for &site in sites.iter() {
                let scope = Scope { modules: &modules, site: Some(site), thread: None };
                if let Some(message) = &breakpoint.message {
                    armed.logpoints.add(site, message, breakpoint.condition.as_deref(), &scope);
                    continue;
                }
                let condition = breakpoint.condition.as_ref().map(|text| expression::parse(text, &scope));
                let filter =
                    condition.iter().flatten().map(|parsed| LaneFilter::new(&modules, site, parsed)).next();
                let trigger = Trigger { number: breakpoint.number, level: site.level, condition, filter };
                armed.triggers.0.entry(site.point).or_default().push(trigger);
            }
        }
        Ok(armed)
    }
}

#[derive(Default)]
pub(crate) struct Armed {
    pub triggers: Triggers,
    pub logpoints: Logpoints,
    /// Whether a condition or a message may read a register that holds no variable.
    pub names_registers: bool,
}

/// The breakpoints that stop. Any thread may test them.
#[derive(Default)]
pub(crate) struct Triggers(HashMap<CodeAddress, Vec<Trigger>>);

struct Trigger {
    number: u32,
    level: usize,
    condition: Option<Result<Expression>>,
    filter: Option<LaneFilter>,
}

/// The lanes of one warp that stop at one breakpoint.
#[derive(Debug, Clone)]
pub(crate) struct Hit {
    pub number: u32,
    pub site: Site,
    pub block: u64,
    pub warp: u32,
    pub lanes: Lanes,
    pub is_conditional: bool,
    /// Why the condition could not be tested in the first of the lanes. As in GDB, that stops too.
    pub error: Option<Error>,
}

impl Triggers {
    pub fn contains(&self, point: CodeAddress) -> bool {
        self.0.contains_key(&point)
    }

    /// Tests the breakpoints at the warp's instruction in each of `lanes`.
    pub fn test(
        &self,
        modules: &[&DebugInfo],
        warp: &WarpView,
        lanes: Lanes,
        history: &crate::History,
    ) -> Vec<Hit> {
        let test = |trigger: &Trigger| {
            let site = Site { point: warp.at(), level: trigger.level };
            let lanes = trigger.filter.as_ref().map_or(lanes, |filter| filter.narrow(modules, warp, lanes));
            let (mut stopping, mut error) =
                (if trigger.condition.is_some() { Lanes::NONE } else { lanes }, None);
            for (lane, condition) in lanes.lanes().zip(trigger.condition.iter().cycle()) {
                let thread = warp.thread(lane);
                let scope = Scope { modules, site: Some(site), thread: Some((&thread, 0)) };
                let condition = condition.as_ref().map_err(Error::clone);
                let holds =
                    condition.and_then(|condition| Evaluator::new(&scope, history).is_true(condition));
                if stopping.is_empty() {
                    error = holds.as_ref().err().cloned();
                }
                stopping.0 |= u64::from(holds.unwrap_or(true)) << lane;
            }
            let (number, is_conditional) = (trigger.number, trigger.condition.is_some());
            (!stopping.is_empty()).then(|| Hit {
                number,
                site,
                block: warp.block(),
                warp: warp.warp(),
                lanes: stopping,
                is_conditional,
                error,
            })
        };
        self.0.get(&warp.at()).into_iter().flatten().filter_map(test).collect()
    }
}
