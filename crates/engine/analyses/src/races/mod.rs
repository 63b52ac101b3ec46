//! The race check. `conflicts` has the rule, over the shadow memory in `cells`. `ordering`, `signals` and
//! `phases` keep track of what happens before what.

pub mod accessor;
pub mod arrivals;
pub mod cells;
pub mod conflicts;
pub mod deferred;
pub mod flights;
pub mod harmless;
pub mod knowledge;
pub mod lines;
pub mod locks;
pub mod logged;
pub mod openmp;
pub mod ordering;
pub mod pages;
pub mod phases;
pub mod publications;
pub mod queues;
pub mod rule;
pub mod shadow;
pub mod sightings;
pub mod signals;
pub mod summaries;
pub mod widened;
