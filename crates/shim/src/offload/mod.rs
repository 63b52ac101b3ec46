//! Watches the constructs of OpenMP and OpenACC, so that the device can tell mapped variables apart.
//!
//! libgomp does all the work, through its plugin and the driver's functions. When kernels are checked
//! it is only asked for larger alignments, which leave a gap after each variable.

mod clauses;
mod entry_points;
mod fallback;

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use protocol::{CallSite, ContextId, ItemAddress, Message, Request};

use crate::state::{self, PRIMARY};
use clauses::{Dialect, Item};
use entry_points::Clauses;

/// A construct that this thread is inside libgomp for.
struct Entered {
    site: CallSite,
    dialect: Dialect,
    device: i32,
    clauses: Clauses,
    is_spaced: bool,
    /// Those that the device has yet to split.
    allocations: Vec<u64>,
    has_launched: bool,
}

thread_local! {
    /// They nest, as a thread may run other tasks while it waits for a construct's dependences.
    static ENTERED: ManuallyDrop<RefCell<Vec<Entered>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn innermost<T>(look: impl FnOnce(&mut Entered) -> T) -> Option<T> {
    ENTERED.with(|entered| entered.borrow_mut().last_mut().map(look))
}

/// Has `call` pass a construct on to libgomp with the kinds that it is given. Tells whether it launched.
fn enter(name: &str, dialect: Dialect, device: i32, clauses: Clauses, call: impl FnOnce(*mut u16)) -> bool {
    if !fallback::has_code() {
        call(clauses.kinds);
        return false;
    }
    enter_at(crate::call_site::capture(name), dialect, device, clauses, call)
}

fn enter_at(
    site: CallSite,
    dialect: Dialect,
    device: i32,
    mut clauses: Clauses,
    call: impl FnOnce(*mut u16),
) -> bool {
    let is_checked = state::lock().reports_errors();
    let mut spaced = is_checked.then(|| clauses::spaced(&clauses.items(), dialect)).flatten();
    clauses.kinds = spaced.as_mut().map_or(clauses.kinds, Vec::as_mut_ptr);
    let entered = Entered {
        site,
        dialect,
        device,
        clauses,
        is_spaced: spaced.is_some(),
        allocations: Vec::new(),
        has_launched: false,
    };
    ENTERED.with(|all| all.borrow_mut().push(entered));
    call(clauses.kinds);
    let mut entered = ENTERED.with(|all| all.borrow_mut().pop()).expect("it was pushed above");
    entered.report(None);
    entered.has_launched
}

impl Entered {
    /// Tells the device what is mapped where. `table` is the argument of an OpenMP kernel.
    fn report(&mut self, table: Option<u64>) {
        if self.allocations.is_empty() && table.is_none() {
            return;
        }
        let items: Vec<Item> = self.clauses.items();
        let find = |index: usize| match table {
            Some(_) => Some(ItemAddress::InTable(index as u64)),
            None => entry_points::device_address(self.dialect, self.device, items[index].host)
                .map(ItemAddress::Known),
        };
        let mut construct = clauses::describe(&items, self.dialect, find);
        construct.allocations = std::mem::take(&mut self.allocations);
        construct.table = table.map(|at| (at, items.len() as u64));
        let message = Message::new(ContextId(PRIMARY.0), Request::Mapped(construct));
        let mut state = state::lock();
        if state.exchange(&Message { site: Some(self.site.clone()), ..message }, &[]).is_err() {
            state.fail(
                "this construct's mapped variables don't fit in the device's memory; see --memory".to_owned(),
            );
        }
    }
}

/// Whether the call that this thread is in is from libgomp's plugin.
pub fn is_plugin_calling() -> bool {
    let caller = fallback::has_code().then(|| crate::call_site::callers().first().copied()).flatten();
    let mut is_plugin = false;
    if let Some(caller) = caller {
        crate::loader::objects::for_each(|object| {
            is_plugin |= object.contains(caller) && object.soname().starts_with(b"libgomp-plugin-");
        });
    }
    is_plugin
}

/// Whether an allocation that this thread makes now has gaps in it.
pub fn is_spacing() -> bool {
    innermost(|entered| entered.is_spaced).unwrap_or(false)
}

pub fn allocated(address: u64) {
    innermost(|entered| entered.allocations.push(address));
}

/// Gives the site of the construct that the launch is for. The caller must not hold the state, since this
/// calls libgomp. `first_argument` reads the kernel's from a packed buffer, as OpenMP's are passed.
pub fn launching(first_argument: impl FnOnce() -> Option<u64>) -> Option<CallSite> {
    if fallback::has_code() {
        fallback::reached_device();
    }
    let mut entered = ENTERED.with(|all| all.borrow_mut().pop())?;
    entered.has_launched = true;
    entered.report((entered.dialect == Dialect::OpenMp).then(first_argument).flatten());
    let site = entered.site.clone();
    ENTERED.with(|all| all.borrow_mut().push(entered));
    Some(site)
}
