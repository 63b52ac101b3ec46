//! Faults that are made by hand, in a kernel of each API.

use std::sync::Arc;
use std::time::Duration;

use debuginfo::SourceFrame;
use engine::{
    Absence, Access, Address, Awaited, Checks, CodeAddress, Dim3, Fault, FaultKind, Hazard, Isa, Kernel,
    Memory, Miss, Missing, Misuse, Mode, Native, Object, ObjectKind, Options, Origin, Party, Problem,
    Program, Queue, Race, Revision, Space, Target, ThreadId, UnsetKind, UnsetSource, Usage,
};
use warpstep_check::{Finding, Host, NdRange};

/// Each object has 64 bytes here.
pub const BASE: u64 = 1 << 40;
pub const ON_HOST: u64 = 0x7000_0000_0000;
/// The lines of the host's calls, which are also their tokens.
pub const ALLOCATION: u64 = 10;
pub const LAUNCH: u64 = 20;
const AT: CodeAddress = CodeAddress { module: 0, function: 0, statement: 0 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Cuda,
    OpenCl,
    OpenMp,
    OpenAcc,
}

pub const APIS: [Api; 4] = [Api::Cuda, Api::OpenCl, Api::OpenMp, Api::OpenAcc];

pub struct Scene {
    kernel: Arc<Kernel>,
    pub range: Option<NdRange>,
    pub allocator: &'static str,
    pub has_lost_pointer: bool,
}

impl Scene {
    pub fn new(api: Api) -> Scene {
        let (name, parameters) = match api {
            Api::Cuda | Api::OpenCl => ("scale", ".param .u64 a"),
            Api::OpenMp => ("main$_omp_fn$0", ".param .u64 a, .param .u64 b, .param .u64 c"),
            Api::OpenAcc => ("main$_omp_fn$0", ".param .u64 a"),
        };
        let text = format!(
            ".version 8.0\n.target sm_80\n.address_size 64\n.entry {name}({parameters}) {{\nret;\n}}\n"
        );
        let module = Arc::new(ptx::Module::parse("test.ptx", text.as_bytes()).unwrap());
        let options = Options {
            revision: Revision::Current,
            native: Native::Never,
            mode: Mode::Check,
            isa: Isa::best(),
            checks: Checks::USUAL,
        };
        let program = Program::link(vec![module], options, &mut Memory::new(0), &mut |_| unreachable!());
        let range =
            NdRange { group_size: [64, 1, 1], offset: [1000, 0, 0], buffers: vec![(BASE, 64, "out".into())] };
        Scene {
            kernel: program.unwrap().kernel(name).unwrap().unwrap(),
            range: (api == Api::OpenCl).then_some(range),
            allocator: if api == Api::OpenCl { "clCreateBuffer" } else { "cudaMalloc" },
            has_lost_pointer: false,
        }
    }

    /// As thread (0,1,0) of block 2 has it.
    pub fn finding(&self, kind: FaultKind) -> Finding {
        let fault = Fault { kind, thread: party(2, 1, 0).thread, in_team: None, stack: vec![AT], count: 3 };
        Finding::from_fault(&fault, &self.kernel, self).unwrap()
    }

    pub fn unset(&self, usage: Usage, kind: UnsetKind) -> FaultKind {
        let source = UnsetSource { program: self.kernel.program().id(), stack: [AT].into(), kind };
        FaultKind::Hazard(Hazard::Unset { usage, source: Arc::new(source) })
    }

    /// Faults of every sort, about this object.
    pub fn faults(&self, object: Option<Object>) -> Vec<FaultKind> {
        use Problem::*;
        let (address, other) = (Address(BASE + 8), party(2, 0, 1));
        let (target, others) =
            (Target { address, object: object.clone() }, vec![other.clone(), party(2, 3, 0)]);
        let mut faults = vec![
            FaultKind::Assert {
                expression: "n > 0".into(),
                file: "a.c".into(),
                line: 4,
                function: "f".into(),
            },
            FaultKind::Trap,
            FaultKind::StackOverflow,
            FaultKind::BadTarget { address },
            FaultKind::Timeout { limit: Duration::from_secs(2), others: others.clone() },
        ];
        let problems = [OutOfBounds, Misaligned, Freed, ReadOnly, WriteOnly, Mapped, Unmapped, Unbacked];
        for address in [8, BASE - 8, BASE, BASE + 62, BASE + 64, BASE + 80, ON_HOST] {
            let problems = problems.into_iter().chain([Foreign { owner: 1, user: 0 }, Ungranted { user: 1 }]);
            faults.extend(problems.map(|problem| write(address, problem, object.clone())));
            faults.push(FaultKind::InvalidFree {
                address: Address(address),
                object: object.clone().map(Box::new),
            });
        }
        for usage in [Usage::Branch, Usage::Address, Usage::Print, Usage::Store, Usage::Control, Usage::Read]
        {
            let kinds = [UnsetKind::Memory(object.clone()), UnsetKind::Register, UnsetKind::AbsentLane];
            faults.extend(kinds.map(|kind| self.unset(usage, kind)));
        }
        let absent = Some(other.thread);
        let mut hazards = vec![
            Hazard::BarrierDivergence { other: Some(other.clone()), absent: None },
            Hazard::BarrierDivergence { other: Some(other.clone()), absent },
            Hazard::BarrierDivergence { other: None, absent },
            Hazard::OutsideMask { mask: 6 },
            Hazard::MasksDisagree { mask: 3, other_mask: 2, other: other.clone() },
            Hazard::LanesMissing { present: 1, lacks_warps: false },
            Hazard::LanesMissing { present: 1, lacks_warps: true },
            Hazard::NotFinite { nan: true },
        ];
        let rivals = [party(2, 1, 5), party(2, 0, 0), party(7, 0, 0)];
        hazards.extend(rivals.map(|rival| Hazard::Race(race(object.clone(), rival))));
        let [commit, wait, barrier] =
            [Missing::Commit(Queue::Copy), Missing::Wait(Queue::Bulk), Missing::Barrier(Queue::Matrix)];
        let arrivals = {
            use engine::BadArrival::*;
            [OddCount(48), CountsDiffer([64, 96]), Mixed, Twice, Uncounted(64), OtherIteration]
        };
        hazards.extend(arrivals.map(|arrival| Hazard::BadArrival(arrival, Some(other.clone()))));
        hazards.extend([None, Some(other.clone())].map(Hazard::UnfencedProduct));
        hazards.extend(
            [false, true].map(|is_descriptor| Hazard::OperandsDiffer { other: other.clone(), is_descriptor }),
        );
        hazards.push(Hazard::EarlyResult(other.clone()));
        let of_mbarriers = [Missing::Phase, Missing::Initialisation, Missing::LastUse];
        let of_proxies = [Missing::ProxyFence, Missing::MapRelease, Missing::MapAcquire];
        for missing in [[commit, wait, barrier], of_mbarriers, of_proxies].concat() {
            hazards.push(Hazard::Unawaited(race(object.clone(), other.clone()), missing));
        }
        hazards.push(Hazard::Unawaited(race(object.clone(), other.clone()), Missing::AliasFence));
        faults.extend(hazards.into_iter().map(FaultKind::Hazard));
        let mut misuses = vec![
            Misuse::Misaligned { target: target.clone(), alignment: 16 },
            Misuse::Underaligned { target: target.clone(), alignment: 128, declared: 4 },
            Misuse::UnsetMbarrier(target.clone()),
            Misuse::OutlivesBlock { target: target.clone(), access: Access::Read },
        ];
        for absence in [Absence::Exited, Absence::MayHaveExited, Absence::MayNotHaveStarted] {
            misuses.push(Misuse::AbsentBlock { target: target.clone(), block: other.thread.block, absence });
        }
        faults.extend(misuses.into_iter().map(|misuse| FaultKind::Misuse(Box::new(misuse))));
        let phase = |arrivals, bytes| Some(Awaited::Mbarrier { target: target.clone(), arrivals, bytes });
        let waits = [
            None,
            Some(Awaited::Cluster),
            Some(Awaited::Barrier { number: 1, expected: 128, arrived: 64 }),
            phase(0, 0),
            phase(1, 16),
            phase(2, -1),
        ];
        for (spinning, awaited) in waits.map(|it| (false, it)).into_iter().chain([(true, None)]) {
            faults.push(FaultKind::Deadlock {
                spinning,
                others: others.clone(),
                awaited: awaited.map(Box::new),
            });
        }
        faults
    }
}

impl Host for Scene {
    fn call_site(&self, token: u64) -> Vec<SourceFrame> {
        vec![SourceFrame { function: "main".into(), file: "main.c".into(), line: token as u32, column: 0 }]
    }

    fn call_name(&self, _: u64) -> &str {
        self.allocator
    }

    fn program(&self, _: u64) -> Option<Arc<Program>> {
        Some(self.kernel.program().clone())
    }

    fn is_mapped(&self, address: Address) -> bool {
        address.0 == ON_HOST
    }

    fn launch_site(&self) -> Option<u64> {
        Some(LAUNCH)
    }

    fn is_lost_pointer(&self, address: Address) -> bool {
        self.has_lost_pointer && address.0 < 4096
    }

    fn nd_range(&self) -> Option<&NdRange> {
        self.range.as_ref()
    }
}

pub fn object(kind: ObjectKind, name: Option<&str>) -> Option<Object> {
    let (name, allocated) = (name.map(str::to_owned), Origin::Host(ALLOCATION));
    Some(Object { kind, base: Address(BASE), size: 64, name, allocated, freed: None })
}

pub fn party(block: u32, row: u32, column: u32) -> Party {
    let thread = ThreadId { block: Dim3 { x: block, y: 0, z: 0 }, thread: Dim3 { x: column, y: row, z: 0 } };
    Party { thread, stack: [AT].into() }
}

pub fn write(address: u64, problem: Problem, object: Option<Object>) -> FaultKind {
    let miss = Miss { problem, object: object.map(Box::new) };
    FaultKind::Access {
        access: Access::Write,
        space: Space::Global,
        address: Address(address),
        size: 4,
        miss,
    }
}

/// A write against the other's read. A row of a block is a warp.
pub fn race(object: Option<Object>, other: Party) -> Box<Race> {
    let (address, same_warp) = (Address(BASE + 8), other.thread.block.x == 2 && other.thread.thread.y == 1);
    let (access, other_access) = (Access::Write, Access::Read);
    Box::new(Race { access, address, size: 4, object, other, other_access, same_warp, cause: None })
}
