//! The race check. `conflicts` has the rule, over the shadow memory in `cells`. `ordering`, `signals` and
//! `phases` keep track of what happens before what.

pub mod accessor;
pub mod accumulators;
pub mod arrivals;
pub mod asynchrony;
mod broadcasts;
pub mod cells;
mod checked;
pub mod conflicts;
pub mod deferred;
pub mod flights;
pub mod floors;
pub mod harmless;
pub mod knowledge;
mod lanes;
pub mod last_write;
pub mod libraries;
pub mod lines;
pub mod locks;
pub mod logged;
pub mod openmp;
pub mod ordering;
pub mod pages;
pub mod phases;
pub mod proxies;
pub mod publications;
pub mod queues;
pub mod repeats;
pub mod rule;
mod scattered;
pub mod shadow;
pub mod sightings;
pub mod signals;
pub mod summaries;
pub mod unfenced;
pub mod visits;
pub mod widened;
