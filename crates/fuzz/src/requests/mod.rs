//! The protocol. An input is messages end to end, which a real device serves.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail, ensure};
use engine::{Grid, Memory, Origin, Outcome};
use protocol::*;

use crate::kernels::{MEMORY_BYTES, options_for, run_briefly};

const MODULE: &str = include_str!("touch.ptx");
const CONTEXT: ContextId = ContextId(1);
const PROGRAM: ProgramId = ProgramId(1);
const QUEUE: Queue = Queue { id: QueueId(1), order: Order::Exclusive };
const OTHER_QUEUE: Queue = Queue { id: QueueId(2), order: Order::Independent };
const BUFFER_BYTES: u64 = 4096;
const LONGEST_INPUT: usize = 32 << 10;

/// The device's end of a channel whose client has said this and gone. It must fit the channel's ring.
pub fn after_client(say: impl FnOnce(&mut Channel) -> std::io::Result<()>) -> Result<(Channel, File)> {
    let (near, far) = UnixStream::pair()?;
    let link = accept(near, Greeting { log_calls: false, report_errors: false })?;
    let (mut client, ..) = connect(far)?;
    say(&mut client)?;
    Ok(link)
}

pub fn load(channel: &mut Channel, module: &[u8], kernel: &str) -> std::io::Result<()> {
    let images = vec![Image { name: "input".to_owned(), size: module.len() as u64 }];
    channel.send(&message(Request::Load { program: PROGRAM, images, eager: false }))?;
    channel.write_all(module)?;
    channel.send(&message(Request::Kernel {
        program: PROGRAM,
        name: kernel.to_owned(),
        kernel: KernelId(1),
    }))?;
    channel.send(&message(Request::Allocate { kind: MemoryKind::Device, size: BUFFER_BYTES, tag: 0 }))
}

pub fn message(request: Request) -> Message {
    Message { site: Some(CallSite::default()), ..Message::new(CONTEXT, request) }
}

/// The address of the allocation that [`load`] makes.
pub fn buffer() -> u64 {
    Memory::new(MEMORY_BYTES).allocate(BUFFER_BYTES, Origin::Declared).map_or(0, |address| address.0)
}

pub fn launch(arguments: Vec<u8>) -> Launch {
    Launch {
        queue: QUEUE,
        kernel: KernelId(1),
        grid: [2, 1, 1],
        block: [16, 4, 1],
        dynamic_shared: 256,
        cooperative: false,
        cluster: None,
        arguments,
        range: None,
    }
}

pub fn config(engine: engine::Options) -> device::Config {
    let settings = Settings { memory_bytes: MEMORY_BYTES, ..Settings::default() };
    device::Config {
        engine,
        log_calls: false,
        leak_check: true,
        leftovers: Default::default(),
        settings,
        sources: Default::default(),
    }
}

fn send_all(channel: &mut Channel, mut input: &[u8]) -> std::io::Result<()> {
    load(channel, MODULE.as_bytes(), "touch")?;
    while let Ok((mut message, rest)) = postcard::take_from_bytes::<Message>(input) {
        // The device would open these.
        message.site.iter_mut().for_each(|site| site.binaries.iter_mut().for_each(Vec::clear));
        // The host's memory is no part of the device's limit, and filling gigabytes of it is no fault.
        if let Request::Allocate { size, .. }
        | Request::Register { size, .. }
        | Request::AllocateSpaced { size } = &mut message.request
            && *size < 1 << 47
        {
            *size %= 2 * MEMORY_BYTES;
        }
        channel.send(&message)?;
        let bulk = match &message.request {
            Request::Validate(image) => image.size,
            Request::Load { images, .. } => {
                images.iter().fold(0, |sum, image| image.size.saturating_add(sum))
            }
            Request::Copy { transfer, from } if !from.on_device => transfer.extent.width,
            _ => 0,
        };
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(bulk as usize));
        channel.write_all(bytes)?;
    }
    // What is no message tries the framing. A frame of no bytes then ends the session without a wait.
    channel.write_all(&[input, &[0; 8]].concat())
}

pub fn run(input: &[u8]) -> Result<()> {
    serve(input, None)
}

pub fn serve(input: &[u8], recorder: Option<device::Recorder>) -> Result<()> {
    ensure!(input.len() <= LONGEST_INPUT, "the input is too long");
    let mut supervisor = Impatient::default();
    let link = after_client(|channel| send_all(channel, input))?;
    device::serve_channel(link, &config(options_for(input)), &mut supervisor, recorder);
    supervisor.result()
}

/// Gives up on kernels that don't end.
#[derive(Default)]
pub struct Impatient {
    stalls: u32,
    kinds: Vec<&'static str>,
    failure: Option<String>,
}

impl Impatient {
    /// Every input ends by breaking the connection, so that is no failure.
    pub fn result(self) -> Result<()> {
        self.failure.filter(|it| !it.contains("connection")).map_or(Ok(()), |failure| bail!(failure))
    }
}

impl device::Supervisor for Impatient {
    fn advance(&mut self, grid: &mut Grid, memory: &mut Memory, _: &dyn check::Host) -> Outcome {
        let outcome = run_briefly(grid, memory);
        self.stalls += u32::from(outcome == Outcome::Stalled);
        if self.stalls > 8 { Outcome::Interrupted } else { outcome }
    }

    fn findings(&mut self, findings: Vec<check::Finding>) {
        self.kinds.extend(findings.iter().inspect(|it| drop(it.to_string())).map(|it| it.kind.name()));
    }

    fn failure(&mut self, message: &str) {
        self.failure = Some(message.to_owned());
    }

    fn note(&mut self, _: &str) {}
}

fn encode(requests: impl IntoIterator<Item = Request>) -> Vec<u8> {
    requests
        .into_iter()
        .flat_map(|request| postcard::to_stdvec(&message(request)).unwrap_or_default())
        .collect()
}

/// A launch that reads and writes at `address`, and fetches from a texture or surface if given one.
fn touch(address: u64, texture: u64, surface: u64) -> Launch {
    launch([address, texture, surface].map(u64::to_le_bytes).concat())
}

/// Eight by eight floats in the buffer.
fn plane(sampler: Option<texture::Sampler>) -> Box<texture::Texture> {
    let number = texture::Number::Float;
    Box::new(texture::Texture {
        format: texture::Format { number, channel_bytes: 4, channels: 1, normalized: false },
        geometry: texture::Geometry::plain(2),
        levels: vec![texture::Level { address: buffer(), size: [8, 8, 1], row_pitch: 32 }; 2],
        sampler,
    })
}

/// Those of the next allocation and the first reservation. They are the same in every run.
fn later_addresses() -> Result<[u64; 2]> {
    let mut memory = Memory::new(MEMORY_BYTES);
    memory.allocate(BUFFER_BYTES, Origin::Declared)?;
    let second = memory.allocate(BUFFER_BYTES, Origin::Declared)?.0;
    let reserved = memory.reserve(2 * GRANULE, GRANULE, engine::Address(0), Origin::Declared)?.0;
    Ok([second, reserved])
}

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    use Request::*;
    let (buffer, [second, reserved]) = (buffer(), later_addresses()?);
    let (size, event, gate, grants) = (BUFFER_BYTES, EventId(1), GateId(1), Grants { read: 1, write: 1 });
    let host = 0x10_0000;

    let on_device = |address| Region { address, row_pitch: 64, slice_pitch: 256, on_device: true };
    let on_host = Region { on_device: false, ..on_device(host) };
    let to = |to, extent| Transfer { queue: OTHER_QUEUE, to, extent, blocking: false };
    let volume = Extent { width: 32, height: 3, depth: 2 };
    let fill = |address| Fill { transfer: to(on_device(address), volume), pattern: vec![1, 2] };
    let kernel = |address| Launch(touch(address, 0, 0));
    let allocate = |kind| Allocate { kind, size, tag: 0 };
    let range = Range {
        offset: [0; 3],
        environment: vec![1, 2, 3],
        shared: vec![SharedArgument { name: "tile".to_owned(), offset: 0, size: 512 }],
        buffers: vec![BufferArgument {
            name: "b".to_owned(),
            address: buffer,
            size,
            readable: true,
            writable: false,
        }],
        mapped: vec![MappedBytes { address: buffer, size: 8, for_writing: true }],
    };
    let item = |at| MappedItem { at, size: 64, clause: "map(a)".to_owned(), is_blank: true };
    let construct = Construct {
        allocations: vec![second],
        items: vec![item(ItemAddress::Known(second + 64)), item(ItemAddress::InTable(0))],
        table: Some((buffer, 2)),
        bare_pointers: vec![1],
    };
    let expectation = Expectation { address: buffer, size: 4, comparison: Comparison::AtLeast, value: 1 };
    let text = || "text".to_owned();
    let image = Image { name: text(), size: MODULE.len() as u64 };
    let linear =
        texture::Sampler { linear: true, normalized: true, linear_levels: true, ..texture::Sampler::EXACT };

    let operand = |used| protocol::Operand {
        name: text(),
        used,
        address: buffer,
        alignment: 4,
        width: 8,
        axes: vec![protocol::Axis { count: 3, stride: 16 }],
        unset: vec![0..4, 12..20],
        is_in_place: false,
    };
    let operands = [protocol::Use::Carry, protocol::Use::Read, protocol::Use::Write].map(operand).into();

    let sessions = [
        vec![
            MoreQueues,
            Hold { queue: OTHER_QUEUE, gate },
            OpenGate(gate),
            Access { queue: QUEUE, operands },
        ],
        vec![MoreQueues, fill(buffer), kernel(buffer), Finish(Work::Context), Drain, Exiting],
        vec![
            allocate(MemoryKind::Device),
            Copy { transfer: to(on_device(second), volume), from: on_device(buffer) },
        ],
        vec![Copy { transfer: to(on_host, volume), from: on_device(buffer) }, Describe { address: buffer }],
        vec![
            CheckTransfer { to: on_device(buffer), from: Some(on_host), extent: volume },
            MemoryUsage,
            Settings,
            Reset,
        ],
        vec![
            allocate(MemoryKind::Managed),
            allocate(MemoryKind::Pinned),
            AllocateInspectable { size },
            Reset,
        ],
        vec![Register { address: host, size, tag: 0 }, kernel(host), fill(host), Release { address: host }],
        vec![Free { address: buffer, kinds: vec![MemoryKind::Device] }, kernel(buffer), fill(buffer)],
        vec![FreeInOrder { queue: OTHER_QUEUE, address: buffer, kind: MemoryKind::Device }, kernel(buffer)],
        vec![
            CreateTexture(plane(Some(linear))),
            CreateTexture(plane(None)),
            Launch(touch(buffer, 1, 2)),
            DestroyTexture(1),
        ],
        vec![SetHeapLimit(1024), SetDevice { device: 1, peers: 1 }, kernel(buffer), WaitsAreExplicit],
        vec![Launch(protocol::Launch { range: Some(range), ..touch(buffer, 0, 0) })],
        vec![Launch(protocol::Launch { cluster: Some([2, 1, 1]), cooperative: true, ..touch(buffer, 0, 0) })],
        vec![AllocateSpaced { size }, Mapped(construct), kernel(second + 64), Release { address: second }],
        vec![AwaitWord { queue: OTHER_QUEUE, expectation }, kernel(buffer), Finish(Work::Queue(OTHER_QUEUE))],
        vec![Log(text()), Note(text()), CallFailed { error: text(), arguments: text() }, Fail(text())],
        vec![KernelNames(PROGRAM), Variable { program: PROGRAM, name: "total".to_owned() }, Unload(PROGRAM)],
        vec![
            LoadInstance { program: ProgramId(2), of: PROGRAM },
            Caller { thread: 1, launches: true },
            Reset,
        ],
        vec![
            MoreQueues,
            Gate { queue: QUEUE, gate },
            kernel(buffer),
            Record { queue: QUEUE, event },
            AwaitEvent { queue: OTHER_QUEUE, event },
            fill(buffer),
            NextGate,
            OpenGate(gate),
            Elapsed { from: event, to: event },
            ForgetEvent(event),
        ],
        vec![
            PlaceMemory(Placement::Reserve { size: 2 * GRANULE, alignment: 0, wish: 0 }),
            PlaceMemory(Placement::Create { pages: 1, size: GRANULE, device: 0 }),
            PlaceMemory(Placement::Map { address: reserved, size: GRANULE, pages: 1 }),
            PlaceMemory(Placement::Grant { address: reserved, grants }),
            kernel(reserved),
            fill(reserved),
            PlaceMemory(Placement::Unmap(reserved)),
            PlaceMemory(Placement::Release(1)),
            PlaceMemory(Placement::Unreserve(reserved)),
        ],
        vec![
            PlaceMemory(Placement::Promise { size }),
            PlaceMemory(Placement::Fulfil { queue: QUEUE, address: second, device: 0, grants }),
            kernel(second),
            PlaceMemory(Placement::Word),
        ],
    ];
    let upload = Copy { transfer: to(on_device(buffer), Extent::row(4)), from: on_host };
    let reload = Load { program: PROGRAM, images: vec![image], eager: true };
    let with_bulk = [(upload, "rows"), (reload, MODULE)]
        .map(|(request, bulk)| [encode([request]), bulk.into(), encode([kernel(buffer)])].concat());
    Ok(sessions.into_iter().map(encode).chain(with_bulk).collect())
}

#[cfg(test)]
mod tests;
