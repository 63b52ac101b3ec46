//! Findings from the faults of a launch.

use engine::{Fault, FaultKind, Hazard, Kernel};

use crate::{Finding, Host, Kind, Role, hazard, location, memory};

/// CuPy's kernels that count on a warp's lanes running in step. Its users can do nothing about that.
const LOCKSTEP_KERNELS: [&str; 5] = [
    "cupy_nonzero_kernel_incomplete_scan",
    "partition_kernel",
    "partition_merge_kernel",
    "argpartition_kernel",
    "argpartition_merge_kernel",
];

fn is_known_lockstep(fault: &Fault, kernel: &Kernel) -> bool {
    let places = || location::on_device(kernel.program(), &fault.stack, Role::Fault);
    matches!(&fault.kind, FaultKind::Hazard(Hazard::Race(race)) if race.same_warp)
        && LOCKSTEP_KERNELS.contains(&&*kernel.declaration().name)
        && places().iter().any(|place| place.file.contains(location::GENERATED_FOLDER))
}

impl Finding {
    /// `None` for [`FaultKind::Unsupported`], which is warpstep's failure and no bug of the program's, and
    /// for the known races in CuPy's own kernels.
    pub fn from_fault(fault: &Fault, kernel: &Kernel, host: &dyn Host) -> Option<Finding> {
        let mut finding = match &fault.kind {
            FaultKind::Access { access, address, size, miss, .. } => {
                memory::bad_access(*access, *address, u64::from(*size), miss, host)
            }
            FaultKind::InvalidFree { address, object } => {
                memory::bad_free("free", *address, object.as_deref(), host)
            }
            FaultKind::Assert { expression, .. } => {
                Finding::new(Kind::Assert, format!("assertion `{expression}` failed"))
            }
            FaultKind::Trap => Finding::new(Kind::Trap, "the kernel aborted with a trap instruction"),
            FaultKind::StackOverflow => {
                Finding::new(Kind::StackOverflow, "this call overflows the thread's stack")
            }
            FaultKind::BadTarget { address } => Finding {
                address: Some(address.0),
                ..Finding::new(
                    Kind::InvalidCall,
                    "the target of this call or jump is no device code of its type",
                )
            },
            FaultKind::Texture(fault) => crate::textures::describe(fault, host),
            FaultKind::Hazard(_) if is_known_lockstep(fault, kernel) => return None,
            FaultKind::Hazard(found) => hazard::describe(found, fault, kernel, host),
            FaultKind::Misuse(misuse) => crate::asynchrony::misuse(misuse, host),
            FaultKind::Deadlock { spinning, others, awaited } => {
                hazard::deadlock((*spinning, awaited.as_deref()), others, kernel, host)
            }
            FaultKind::Timeout { limit, others } => hazard::timeout(*limit, others, kernel, host),
            FaultKind::Unsupported(_) => return None,
        };
        let mut stack = location::in_launch(kernel.program(), &fault.stack, Role::Fault, host);
        if let FaultKind::Assert { file, line, function, .. } = &fault.kind
            && let Some(first) = stack.first_mut().filter(|first| !first.has_source())
        {
            // An assertion carries its own position, so it needs no line information.
            (first.file, first.line, first.function) = (file.clone(), *line, function.clone());
            first.ptx = None;
        }
        finding.locations.extend(location::of_launch(&stack, host));
        finding.locations.splice(0..0, stack);
        finding
            .locations
            .extend(host.node_site().into_iter().flat_map(|site| location::on_host(host, site, Role::Node)));
        finding.count = fault.count;
        finding.kernel = Some(debuginfo::demangle(&kernel.declaration().name));
        finding.symbols = vec![kernel.declaration().name.to_string()];
        finding.thread = Some(fault.thread.into());
        if let Some(model) = kernel.model() {
            return Some(finding.in_words_of_model(model, fault, kernel, host));
        }
        Some(match host.range() {
            Some(range) => finding.in_words_of(range),
            None => finding,
        })
    }
}
