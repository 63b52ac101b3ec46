//! Random programs of copies, against a search of the graph of their commands.

use std::sync::Arc;

use protocol::{Order, Queue, QueueId};

use super::*;

/// The legacy stream, two blocking ones, and then others.
fn order_of(queue: usize) -> Order {
    [Order::Exclusive, Order::Shared, Order::Shared].get(queue).copied().unwrap_or(Order::Independent)
}

struct Nameless;

impl Host for Nameless {
    fn call_site(&self, _: u64) -> Vec<debuginfo::SourceFrame> {
        Vec::new()
    }

    fn call_name(&self, _: u64) -> &str {
        "copy"
    }

    fn program(&self, _: u64) -> Option<Arc<engine::Program>> {
        None
    }

    fn is_mapped(&self, _: engine::Address) -> bool {
        false
    }

    fn launch_site(&self) -> Option<u64> {
        None
    }
}

fn timeline(id: u64, order: Order) -> Timeline {
    Timeline { context: ContextId(1), queue: Queue { id: QueueId(id), order } }
}

fn races(streams: &mut Streams, timeline: Timeline, rows: &[Range<u64>], writes: bool) -> bool {
    let (read, written) = if writes { (Vec::new(), rows.to_vec()) } else { (rows.to_vec(), Vec::new()) };
    let moved = Moved { site: 0, read, written, is_staged: false, has_changed: &|_| true };
    !streams.moved(timeline, moved, &Memory::new(0), &Nameless).is_empty()
}

struct Node {
    queue: usize,
    /// A bit for each node that is this one or comes before it.
    past: u64,
    /// A bit for each.
    bytes: u128,
    writes: bool,
}

#[test]
fn random_programs_race_where_the_graph_has_no_path() {
    let (mut state, mut verdicts) = (1u64, [0; 2]);
    let mut random = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    for program in 0..2000 {
        let (mut streams, mut nodes, mut host) = (Streams::default(), Vec::<Node>::new(), 0);
        let mut events: Vec<(Moment, u64)> = Vec::new();
        for index in 0..60 {
            let queue = random([3, 5, 20][program % 3]);
            let here = timeline(queue as u64, order_of(queue));
            let is_implied = |other: usize| other == queue || other.min(queue) == 0 && other.max(queue) < 3;
            let implied = nodes.iter().filter(|node| is_implied(node.queue));
            let past = implied.fold(host | 1 << index, |past, node| past | node.past);
            let mut node = Node { queue, past, bytes: 0, writes: false };
            match (random(20), events.get(random(events.len().max(1)))) {
                (0..4, _) => events.push((streams.timelines.reach(here, None).clone(), past)),
                (4..9, Some((moment, past))) => {
                    streams.timelines.reach(here, Some(moment));
                    node.past |= past;
                }
                (9..11, Some((moment, past))) => {
                    streams.host_waits(moment);
                    host |= past;
                    (node.queue, node.past) = (usize::MAX, 0);
                }
                _ => {
                    let (first, width, pitch) =
                        (random(80) as u64, 1 + random(8) as u64, 8 + random(8) as u64);
                    let starts = (0..1 + random(3) as u64).map(|row| first + row * pitch);
                    let rows: Vec<_> = starts.map(|start| start..start + width).collect();
                    node.bytes = rows.iter().cloned().flatten().map(|byte| 1 << byte).sum();
                    node.writes = random(2) == 0;
                    let expected = nodes.iter().enumerate().any(|(index, other)| {
                        past >> index & 1 == 0
                            && (node.writes || other.writes)
                            && node.bytes & other.bytes != 0
                    });
                    let found = races(&mut streams, here, &rows, node.writes);
                    assert_eq!(found, expected, "command {index} of program {program}");
                    verdicts[usize::from(found)] += 1;
                }
            }
            nodes.push(node);
        }
    }
    assert!(verdicts.iter().all(|&count| count > 10_000), "{verdicts:?}");
}

fn kept(streams: &mut Streams) -> usize {
    streams.accesses.sweep(&Clock::default())
}

fn word(index: u64) -> [Range<u64>; 1] {
    std::array::from_fn(|_| index * 8..index * 8 + 4)
}

#[test]
fn what_the_host_has_waited_for_is_dropped() {
    let mut streams = Streams::default();
    for round in 1..10_000 {
        // One queue that the host never waits for, and a new one each round that it does.
        races(&mut streams, timeline(0, Order::Independent), &word(0), true);
        let fresh = timeline(round, Order::Shared);
        races(&mut streams, fresh, &word(round), true);
        streams.host_waits(&streams.timelines.end_of_queue(fresh));
        assert!(kept(&mut streams) + streams.timelines.open_queues() + streams.timelines.chains() < 16);
    }
}

#[test]
fn a_host_that_never_waits_keeps_the_latest_access_to_each_byte() {
    let (mut streams, mut done) = (Streams::default(), Moment::default());
    races(&mut streams, timeline(0, Order::Independent), &word(1000), true);
    for step in 1..20_000 {
        // A pipeline with a new queue for each step.
        let fresh = timeline(step, Order::Independent);
        streams.timelines.reach(fresh, Some(&done));
        assert!(!races(&mut streams, fresh, &word(step * 7 % 100), true));
        done = streams.timelines.reach(fresh, None).clone();
        streams.timelines.forget_queue(fresh.queue.id);
    }
    assert!(kept(&mut streams) <= 201, "{}", kept(&mut streams));
    assert_eq!((streams.timelines.chains(), streams.timelines.open_queues()), (2, 1));
    assert!(races(&mut streams, timeline(1, Order::Independent), &word(1000), false));
}

#[test]
fn each_of_many_unordered_readers_is_remembered() {
    for forgotten in [0, 57, 99] {
        let (mut streams, writer) = (Streams::default(), timeline(100, Order::Independent));
        for reader in (0..100).map(|id| timeline(id, Order::Independent)) {
            races(&mut streams, reader, &word(0), false);
            if reader.queue.id != QueueId(forgotten) {
                streams.timelines.reach(writer, Some(&streams.timelines.end_of_queue(reader)));
            }
        }
        assert!(races(&mut streams, writer, &word(0), true));
    }
}
