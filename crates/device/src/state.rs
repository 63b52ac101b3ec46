//! The parts of one client's device. Each keeps its own rules, and `commands` makes them work together.

use std::fs::File;
use std::io;

use check::Finding;
use protocol::{Allocation, ContextId, Failure, Refusal, Reply, Work};

use crate::client::Client;
use crate::failed_calls::FailedCalls;
use crate::health::Health;
use crate::isolation::Isolation;
use crate::link::{Line, Link};
use crate::lookahead::Lookahead;
use crate::ordering::Ordering;
use crate::schedule::Schedule;
use crate::scrutiny::Scrutiny;
use crate::space::AddressSpace;
use crate::supervisor::{Config, Supervisor};
use crate::watchdog::Watchdog;

pub struct Device<'a> {
    pub config: &'a Config,
    /// What programs are linked with: the configuration's options, unless the client has asked for more.
    pub engine: engine::Options,
    pub supervisor: &'a mut dyn Supervisor,
    pub link: Link<'a>,
    pub lookahead: Lookahead,
    pub client: Client,
    pub space: AddressSpace,
    pub schedule: Schedule,
    pub scrutiny: Scrutiny,
    pub health: Health,
    pub ordering: Ordering,
    pub watchdog: Watchdog,
    pub failed_calls: FailedCalls,
    /// Only for a client that runs tests.
    pub isolation: Option<Isolation>,
    /// How many have been asked for.
    pub launches: u64,
    /// In a replay: what happens now is another shard's to report.
    pub is_muted: bool,
}

impl<'a> Device<'a> {
    /// `shared` is the file that the client maps too.
    pub fn new(
        config: &'a Config,
        supervisor: &'a mut dyn Supervisor,
        (line, shared): (Line<'a>, File),
        mut client: Client,
    ) -> Self {
        client.sources = config.sources.clone();
        let guards_host = (config.engine.checks.races || config.settings.is_recorded) && client.pid.is_some();
        Device {
            config,
            engine: config.engine,
            supervisor,
            link: Link::new(line),
            lookahead: Lookahead::default(),
            client,
            space: AddressSpace::new(&config.settings, &config.engine, shared),
            schedule: Schedule::default(),
            scrutiny: Scrutiny::default(),
            health: Health::default(),
            ordering: Ordering::new(&config.engine.checks, guards_host),
            watchdog: Watchdog::default(),
            failed_calls: FailedCalls::default(),
            isolation: None,
            launches: 0,
            is_muted: false,
        }
    }

    /// What follows is done for this context's device.
    pub fn enter(&mut self, context: ContextId) {
        self.space.memory.act_as(self.client.viewer(context));
    }

    /// A recording has the unset bytes that routines pass on, so the recorded run must know them.
    pub fn follow_unset(&mut self) {
        self.engine.checks.unset |= self.config.settings.is_recorded;
    }

    pub fn describe(&self, address: u64) -> Option<Allocation> {
        self.space.describe(address, &self.client)
    }

    pub fn respond(&mut self, result: Result<Reply, Refusal>) -> io::Result<()> {
        self.link.respond(if self.health.is_fatal() { Err(Refusal::Fatal) } else { result })
    }

    pub fn report(&mut self, mut findings: Vec<Finding>) {
        // Those are followed only for the recording's sake.
        findings.retain(|it| it.kind != check::Kind::Uninitialized || self.config.engine.checks.unset);
        if !findings.is_empty() && !self.is_muted {
            self.supervisor.findings(findings);
        }
    }

    /// warpstep's own failure. Only the first is told, as the rest follow from it.
    pub fn fail(&mut self, message: &str) {
        if self.health.fail_device() {
            self.supervisor.failure(message);
        }
    }

    /// The client needs something that warpstep lacks. What it goes on to queue would compute with results
    /// that never came, so its context fails.
    pub fn lack(&mut self, context: ContextId, message: &str) {
        if self.isolation.is_none() {
            return self.fail(message);
        }
        self.supervisor.failure(message);
        self.health.fail(context, self.health.failure_of(context).unwrap_or(Failure::Other));
    }

    /// The program has learnt that the work is over.
    pub fn note_wait(&mut self, context: ContextId, work: Work) {
        self.ordering.note_wait(context, work, &self.schedule);
    }

    /// A copy or a free has waited.
    pub fn note_implied_wait(&mut self, context: ContextId, work: Work) {
        self.ordering.note_implied_wait(context, work, &self.schedule);
    }
}
