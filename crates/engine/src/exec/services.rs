//! The functions that the device provides: `printf`, `assert`, `malloc` and `free`.

use std::io::Write;

use super::access::access_fault;
use super::printf::{self, Arguments, Dialect};
use super::{Flow, Pause, Runner};
use crate::code::{CallRows, Step};
use crate::fault::add_output;
use crate::ir::Service;
use crate::{Access, Address, FaultKind, LaneMask, Mode, Origin};

/// One thread's view of memory. It reads zeros from the first bad address on.
struct Reader<'x, 'r, 'a> {
    runner: &'x mut Runner<'r, 'a>,
    lane: usize,
    next_argument: Address,
    fault: Option<FaultKind>,
}

impl Reader<'_, '_, '_> {
    fn read(&mut self, address: Address, size: u8) -> u64 {
        match self.runner.locate(address, size, Access::Read) {
            Ok(place) => {
                self.fault =
                    self.fault.take().or_else(|| self.runner.printed_unset(place, address, self.lane, size));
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

impl<'r, 'a> Runner<'r, 'a> {
    pub(super) fn service(&mut self, step: &Step, service: Service) -> Flow {
        let call = &self.code.calls[step.targets[0] as usize];
        let outcome = match service {
            Service::Print => self.print(call, Dialect::Cuda),
            Service::PrintOpenCl => self.print(call, Dialect::OpenCl),
            Service::AssertFailed => self.assertion_failed(call),
            Service::Allocate => self.allocate(call),
            Service::Free => self.free(call),
            Service::Texture(op) => self.texturing(step, call, op),
        };
        outcome.unwrap_or_else(|stopped| stopped)
    }

    fn reader(&mut self, lane: usize, arguments: u64) -> Reader<'_, 'r, 'a> {
        Reader { runner: self, lane, next_argument: Address(arguments), fault: None }
    }

    fn print(&mut self, call: &CallRows, dialect: Dialect) -> Result<Flow, Flow> {
        // A slice of a loop that prints can take minutes. A debugger's history needs whole slices.
        if self.cx.launched.kernel.program().options.mode != Mode::Debug && self.cx.schedule.should_suspend()
        {
            return Err(self.pause(Pause::Suspended));
        }
        let (mut text, mut counts, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for lane in self.path.lanes.lanes() {
            let (format, arguments) =
                (self.wide(&call.arguments, lane), self.wide(&call.arguments[2..], lane));
            let mut reader = self.reader(lane, arguments);
            counts.push(match format {
                0 => u32::MAX,
                _ => printf::format(&reader.string(format, usize::MAX), dialect, &mut reader, &mut text),
            });
            faults.extend(reader.fault.map(|fault| (LaneMask::only(lane), fault)));
        }
        self.skip_or_stop(faults)?;
        add_output(&mut self.block.log.output.stdout, text);
        for (lane, count) in self.path.lanes.lanes().zip(counts) {
            self.set_lane(&call.results, lane, count.into());
        }
        Ok(Flow::Next)
    }

    fn assertion_failed(&mut self, call: &CallRows) -> Result<Flow, Flow> {
        let (mut text, mut faults) = (Vec::new(), Vec::new());
        for lane in self.path.lanes.lanes() {
            let pointers = [0, 2, 5].map(|word| self.wide(&call.arguments[word..], lane));
            let [expression, file, function] = pointers.map(|address| self.reader(lane, 0).text(address));
            let line = self.row(call.arguments[4]).0[lane];
            let id = self.block.thread_id(self.cx.launched, self.warp, lane);
            let [block, thread] = [id.block, id.thread].map(|at| format!("[{},{},{}]", at.x, at.y, at.z));
            // The CUDA Programming Guide gives this wording, and scripts look for it.
            writeln!(
                text,
                "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{expression}` failed."
            )
            .expect("a vector takes any write");
            faults.push((LaneMask::only(lane), FaultKind::Assert { expression, file, line, function }));
        }
        let fault = self.report(faults)?;
        add_output(&mut self.block.log.output.stderr, text);
        self.block.failure.get_or_insert(Box::new(fault));
        Ok(self.exit())
    }

    fn origin(&self) -> Origin {
        Origin::Device { program: self.cx.launched.kernel.program().id(), at: self.code.point(self.path.pc) }
    }

    fn allocate(&mut self, call: &CallRows) -> Result<Flow, Flow> {
        self.in_order()?;
        for lane in self.path.lanes.lanes() {
            let (size, origin) = (self.wide(&call.arguments, lane), self.origin());
            let address = self.cx.memory.heap_allocate(size, origin, self.block.trace.journal());
            self.set_lane(&call.results, lane, address.map_or(0, |address| address.0.into()));
        }
        Ok(Flow::Next)
    }

    fn free(&mut self, call: &CallRows) -> Result<Flow, Flow> {
        self.in_order()?;
        let (memory, mut valid, mut faults) = (self.cx.memory, Vec::new(), Vec::new());
        for lane in self.path.lanes.lanes() {
            let address = Address(self.wide(&call.arguments, lane));
            let repeated = valid.contains(&address);
            if !repeated && memory.heap_holds(address) {
                valid.push(address);
            } else if address.0 != 0 {
                let mut object = self.cx.launched.miss(memory, address, crate::Problem::Freed).object;
                object.iter_mut().filter(|_| repeated).for_each(|object| object.freed = Some(self.origin()));
                faults.push((LaneMask::only(lane), FaultKind::InvalidFree { address, object }));
            }
        }
        self.skip_or_stop(faults)?;
        for address in valid {
            memory
                .heap_free(address, self.origin(), self.block.trace.journal())
                .expect("only the block whose turn it is frees");
        }
        Ok(Flow::Next)
    }
}
