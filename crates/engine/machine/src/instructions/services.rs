//! The functions that the device provides: `printf`, `assert`, `malloc` and `free`.

use std::io::Write;

use ir::code::{CallRows, Step};
use ir::{Access, Address, LaneMask, Mode, Service};
use memory::Origin;

use crate::fault::{FaultKind, access_fault, add_output};
use crate::instructions::printf::{Arguments, Dialect};
use crate::instructions::{calls, printf, textures};
use crate::observer::Observer;
use crate::runner::{Flow, Pause, Runner};
use crate::warp::Path;

/// One thread's view of memory. It reads zeros from the first bad address on.
struct Reader<'x, 'r, 'a> {
    observer: &'x mut dyn Observer,
    runner: &'x mut Runner<'r, 'a>,
    lane: usize,
    next_argument: Address,
    fault: Option<FaultKind>,
}

impl<'x, 'r, 'a> Reader<'x, 'r, 'a> {
    fn new(
        runner: &'x mut Runner<'r, 'a>,
        observer: &'x mut dyn Observer,
        lane: usize,
        arguments: u64,
    ) -> Self {
        Reader { runner, observer, lane, next_argument: Address(arguments), fault: None }
    }

    fn read(&mut self, address: Address, size: u8) -> u64 {
        match self.runner.locate(address, size, Access::Read) {
            Ok(place) => {
                self.fault = self
                    .fault
                    .take()
                    .or_else(|| self.observer.before_print(self.runner, (place, address), self.lane, size));
                self.runner.read(place, self.lane, size) as u64
            }
            Err(miss) => {
                self.fault.get_or_insert(access_fault(Access::Read, address, size, miss));
                0
            }
        }
    }

    fn text(&mut self, address: u64) -> String {
        String::from_utf8_lossy(&self.string(address, usize::MAX)).into_owned()
    }
}

impl Arguments for Reader<'_, '_, '_> {
    fn align(&mut self, size: u8) {
        self.next_argument.0 =
            self.next_argument.0.wrapping_add(u64::from(size) - 1) & !(u64::from(size) - 1);
    }

    fn next(&mut self, size: u8) -> u64 {
        self.align(size);
        let address = self.next_argument;
        self.next_argument = address.offset(size.into());
        self.read(address, size)
    }

    fn string(&mut self, address: u64, limit: usize) -> Vec<u8> {
        let bytes = (0..).map(|index| self.read(Address(address).offset(index), 1) as u8);
        bytes.take(limit).take_while(|&byte| byte != 0).collect()
    }
}

pub(crate) fn service(
    runner: &mut Runner,
    observer: &mut impl Observer,
    step: &Step,
    service: Service,
) -> Flow {
    let call = &runner.code.calls[step.targets[0] as usize];
    let outcome = match service {
        Service::Print => print(runner, observer, call, Dialect::Cuda),
        Service::PrintOpenCl => print(runner, observer, call, Dialect::OpenCl),
        Service::AssertFailed => assertion_failed(runner, observer, call),
        Service::Allocate => allocate(runner, call),
        Service::Free => free(runner, call),
        Service::Texture(op) => textures::texturing(runner, observer, step, call, op),
    };
    outcome.unwrap_or_else(|stopped| stopped)
}

fn print(
    runner: &mut Runner,
    observer: &mut impl Observer,
    call: &CallRows,
    dialect: Dialect,
) -> Result<Flow, Flow> {
    // A slice of a loop that prints can take minutes. A debugger's history needs whole slices.
    if runner.cx.launched.kernel.options.mode != Mode::Debug && runner.cx.schedule.should_suspend() {
        return Err(runner.pause(Pause::Suspended));
    }
    let (mut text, mut counts, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for lane in runner.path.lanes.lanes() {
        let (format, arguments) =
            (runner.wide(&call.arguments, lane), runner.wide(&call.arguments[2..], lane));
        let mut reader = Reader::new(runner, observer, lane, arguments);
        counts.push(match format {
            0 => u32::MAX,
            _ => printf::format(&reader.string(format, usize::MAX), dialect, &mut reader, &mut text),
        });
        faults.extend(reader.fault.map(|fault| (LaneMask::only(lane), fault)));
    }
    runner.skip_or_stop(faults)?;
    add_output(&mut runner.block.log.output.stdout, text);
    for (lane, count) in runner.path.lanes.lanes().zip(counts) {
        runner.set_lane(&call.results, lane, count.into());
    }
    Ok(Flow::Next)
}

fn assertion_failed(
    runner: &mut Runner,
    observer: &mut impl Observer,
    call: &CallRows,
) -> Result<Flow, Flow> {
    let (mut text, mut faults) = (Vec::new(), Vec::new());
    for lane in runner.path.lanes.lanes() {
        let pointers = [0, 2, 5].map(|word| runner.wide(&call.arguments[word..], lane));
        let [expression, file, function] =
            pointers.map(|address| Reader::new(runner, observer, lane, 0).text(address));
        let line = runner.row(call.arguments[4]).0[lane];
        let id = runner
            .block
            .party(runner.cx.launched, runner.warp, Path { lanes: LaneMask::only(lane), ..runner.path })
            .thread;
        let [block, thread] = [id.block, id.thread].map(|at| format!("[{},{},{}]", at.x, at.y, at.z));
        // The CUDA Programming Guide gives this wording, and scripts look for it.
        writeln!(
            text,
            "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{expression}` failed."
        )
        .expect("a vector takes any write");
        faults.push((LaneMask::only(lane), FaultKind::Assert { expression, file, line, function }));
    }
    let fault = runner.report(faults)?;
    add_output(&mut runner.block.log.output.stderr, text);
    runner.block.failure.get_or_insert(Box::new(fault));
    Ok(calls::exit(runner, observer))
}

pub(super) fn origin(runner: &Runner) -> Origin {
    Origin::Device { program: runner.cx.launched.kernel.program_id, at: runner.code.point(runner.path.pc) }
}

fn allocate(runner: &mut Runner, call: &CallRows) -> Result<Flow, Flow> {
    runner.in_order()?;
    for lane in runner.path.lanes.lanes() {
        let (size, origin) = (runner.wide(&call.arguments, lane), origin(runner));
        let address = runner.cx.memory.heap_allocate(size, origin, runner.block.trace.journal());
        runner.set_lane(&call.results, lane, address.map_or(0, |address| address.0.into()));
    }
    Ok(Flow::Next)
}

fn free(runner: &mut Runner, call: &CallRows) -> Result<Flow, Flow> {
    runner.in_order()?;
    let (memory, mut valid, mut faults) = (runner.cx.memory, Vec::new(), Vec::new());
    for lane in runner.path.lanes.lanes() {
        let address = Address(runner.wide(&call.arguments, lane));
        let repeated = valid.contains(&address);
        if !repeated && memory.heap_holds(address) {
            valid.push(address);
        } else if address.0 != 0 {
            let mut object = runner.cx.launched.miss(memory, address, memory::Problem::Freed).object;
            object.iter_mut().filter(|_| repeated).for_each(|object| object.freed = Some(origin(runner)));
            faults.push((LaneMask::only(lane), FaultKind::InvalidFree { address, object }));
        }
    }
    runner.skip_or_stop(faults)?;
    for address in valid {
        memory
            .heap_free(address, origin(runner), runner.block.trace.journal())
            .expect("only the block whose turn it is frees");
    }
    Ok(Flow::Next)
}
