//! What a launch over a range of work-items adds to an ordinary one.

use engine::{Address, Mode, Restriction, Rule, SharedArgument};
use protocol::{Range, Refusal};

use crate::supervisor::Config;

/// The engine keeps pieces of shared memory this far apart.
pub const MAX_SHARED_BYTES: u32 = 1 << 20;
const MAX_SHARED_ARGUMENTS: usize = 512;

/// Completes the launch, and gives what its findings need.
pub fn apply(range: Range, launch: &mut engine::Launch, config: &Config) -> Result<check::NdRange, Refusal> {
    let Range { offset, environment, shared, buffers, mapped } = range;
    let fits = |pointer: u32| pointer as usize + size_of::<u64>() <= launch.arguments.len();
    if shared.len() > MAX_SHARED_ARGUMENTS
        || shared.iter().any(|argument| argument.size > MAX_SHARED_BYTES || !fits(argument.offset))
    {
        return Err(Refusal::InvalidValue);
    }
    launch.environment = environment;
    launch.exits_hold_barriers = true;
    launch.is_padded = true;
    launch.ends_only = config.settings.ends_only;
    launch.shared_arguments = shared
        .into_iter()
        .map(|it| SharedArgument { name: it.name, offset: it.offset, size: it.size })
        .collect();
    // Hardware enforces none of these.
    if config.engine.mode != Mode::Run {
        let windows = buffers
            .iter()
            .map(|it| (it.address, it.size, Rule::Window { read: it.readable, write: it.writable }));
        let mapped =
            mapped.iter().map(|it| (it.address, it.size, Rule::Mapped { host_writes: it.for_writing }));
        let restriction = |(base, size, rule)| Restriction { base: Address(base), size, rule };
        launch.restrictions.ranges = windows.chain(mapped).map(restriction).collect();
    }
    let block = launch.block;
    let buffers = buffers.into_iter().map(|buffer| (buffer.address, buffer.size, buffer.name)).collect();
    Ok(check::NdRange { group_size: [block.x, block.y, block.z], offset, buffers })
}
