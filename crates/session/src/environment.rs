//! What a program learns of its device from its environment.

use std::process::Command;

use protocol::{CHECKS_VARIABLE, Inventory, OPEN_MPI_VARIABLES};

pub(crate) fn describe(device: &device::Config, command: &mut Command) {
    command.env(Inventory::VARIABLE, Inventory::encode(&device.settings));
    if !device.engine.checks.any() && !device.settings.is_recorded {
        command.env_remove(CHECKS_VARIABLE);
        return;
    }
    command.env(CHECKS_VARIABLE, if device.engine.checks.strict { "strict" } else { "usual" });
    // The user's own choice stays.
    command.envs(OPEN_MPI_VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
}
