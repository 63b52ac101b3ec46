//! What each API's users are told. No compiler is needed.

mod scene;

use engine::{Address, FaultKind, Hazard, Memory, ObjectKind, Origin, Problem, UnsetKind, Usage};
use protocol::{ContextId, Order, Queue, QueueId};
use scene::{ALLOCATION, APIS, Api, BASE, LAUNCH, ON_HOST, Scene, object, party, race, write};
use warpstep_check::{Finding, HostCall, Kind, Moved, Role, Streams, Timeline};

fn help(finding: &Finding) -> &str {
    finding.help.as_deref().unwrap_or_default()
}

/// With another lane of the warp, another warp of the block, and another block.
fn races(api: Api, kind: ObjectKind, name: Option<&str>) -> [Finding; 3] {
    let faults = [party(2, 1, 5), party(2, 0, 0), party(7, 0, 0)].map(|it| race(object(kind, name), it));
    faults.map(|race| Scene::new(api).finding(FaultKind::Hazard(Hazard::Race(race))))
}

fn assert_never_says(api: Api, foreign: &[&str]) {
    let scene = Scene::new(api);
    for kind in [ObjectKind::Device, ObjectKind::SharedVariable, ObjectKind::DynamicShared] {
        // Only CUDA has memory that access must be granted to.
        let is_possible = |fault: &FaultKind| !matches!(fault, FaultKind::Access { miss, .. } if matches!(miss.problem, Problem::Ungranted { .. }));
        for fault in scene.faults(object(kind, None)).into_iter().filter(is_possible) {
            let finding = scene.finding(fault);
            let text = format!("{finding}; {}", help(&finding));
            assert!(!foreign.iter().any(|word| text.contains(word)), "{api:?}: {text}");
        }
    }
}

#[test]
fn cuda_tells_a_race_by_how_far_apart_its_threads_are() {
    let [warp, block, cluster] = races(Api::Cuda, ObjectKind::SharedVariable, Some("_ZZ4scanPiE4tile"));
    let start = "write of 4 bytes in the 64-byte shared variable `tile` races with a read by";
    assert_eq!(warp.message, format!("{start} another lane of its warp"));
    assert_eq!(block.message, format!("{start} another warp of its block"));
    assert_eq!(cluster.message, format!("{start} a thread of another block of its cluster"));
    assert_eq!(help(&block), "put a block barrier between the two, or make both atomic");
    assert_eq!(block.thread.unwrap().to_string(), "thread (0,1,0) of block (2,0,0)");
    let roles: Vec<Role> = block.locations.iter().map(|place| place.role).collect();
    assert_eq!(roles, [Role::Fault, Role::Other, Role::Allocated]);
}

#[test]
fn opencl_has_work_items_and_names_buffers_by_their_parameters() {
    let [.., finding] = races(Api::OpenCl, ObjectKind::Device, None);
    assert_eq!(
        finding.message,
        "write of 4 bytes in the 64-byte buffer `out` races with a read by a work-item of another work-group"
    );
    assert_eq!(finding.object.unwrap().name.as_deref(), Some("out"));
    assert_eq!(finding.thread.unwrap().global_id, Some([1000 + 2 * 64, 1, 0]));
    assert_eq!(finding.others[0].global_id, Some([1000 + 7 * 64, 0, 0]));

    let mut scene = Scene::new(Api::OpenCl);
    scene.range.as_mut().unwrap().buffers.push((BASE, 64, "in".into()));
    let passed_twice =
        scene.finding(write(BASE + 64, Problem::OutOfBounds, object(ObjectKind::Device, None)));
    assert_eq!(passed_twice.message, "write of 4 bytes just past the end of the 64-byte buffer");
}

#[test]
fn openmp_and_openacc_name_the_construct_that_needs_a_clause() {
    let openmp =
        [("SIMD lane of its thread", "`simd`"), ("thread of its team", "`parallel`"), ("team", "`teams`")];
    let openacc =
        [("vector lane of its worker", "`vector`"), ("worker of its gang", "`worker`"), ("gang", "`gang`")];
    for (api, levels) in [(Api::OpenMp, openmp), (Api::OpenAcc, openacc)] {
        for (finding, (who, construct)) in races(api, ObjectKind::LocalFrame, None).iter().zip(levels) {
            let message = format!("write of 4 bytes in a local variable races with a read by another {who}");
            assert_eq!((&finding.message, &finding.object), (&message, &None));
            assert!(help(finding).contains(&format!("`reduction` clause to the {construct}")), "{finding:?}");
        }
    }
    let [lanes, threads, _] = races(Api::OpenMp, ObjectKind::Device, None);
    assert_eq!(lanes.thread.unwrap().to_string(), "SIMD lane 0 of thread 1 of team 2");
    assert_eq!(threads.others[0].to_string(), "thread 0 of team 2");
}

#[test]
fn openmp_and_openacc_explain_their_own_map_clauses() {
    for (api, clause, copy_in) in
        [(Api::OpenMp, "`map(p[0:n])`", "`map(to:)`"), (Api::OpenAcc, "`copy(p[0:n])`", "`copyin`")]
    {
        let (mut scene, section) = (Scene::new(api), object(ObjectKind::MappedSection, Some("a[0:16]")));
        let gone = scene.finding(write(BASE, Problem::Freed, section.clone()));
        let message = "write of 4 bytes in the 64-byte section mapped by `a[0:16]` that is no longer mapped";
        assert_eq!(gone.message, message);
        let places: Vec<_> = gone.locations.iter().map(|it| (it.role, u64::from(it.line))).collect();
        assert_eq!(places, [(Role::Fault, LAUNCH), (Role::Mapped, ALLOCATION), (Role::Construct, LAUNCH)]);
        assert!(
            help(&scene.finding(scene.unset(Usage::Store, UnsetKind::Memory(section)))).contains(copy_in)
        );

        let null = scene.finding(write(8, Problem::Unmapped, None));
        assert_eq!((null.kind, null.help), (Kind::OutOfBounds, None));
        scene.has_lost_pointer = true;
        for finding in [8, ON_HOST].map(|address| scene.finding(write(address, Problem::Unmapped, None))) {
            assert_eq!(finding.kind, Kind::HostPointer);
            assert_eq!(finding.message, "write of 4 bytes through a pointer to data that was never mapped");
            assert!(help(&finding).contains(clause));
        }
    }
}

#[test]
fn no_api_is_told_of_anothers_words() {
    assert_never_says(Api::Cuda, &["work-", "__local", "team", "gang", "region", "clause"]);
    assert_never_says(Api::OpenCl, &["thread", "block", "shared", "device allocation", "cuda", "team"]);
    assert_never_says(Api::OpenMp, &["block", "kernel", "cuda", "gang", "work-"]);
    assert_never_says(Api::OpenAcc, &["block", "kernel", "cuda", "team", "work-", "omp_target"]);
}

#[test]
fn what_only_looks_like_cudas_words_stays() {
    for scene in APIS.map(Scene::new) {
        let expression = "is_ok && \"`thread` of `block` in `the kernel`\"".to_owned();
        let message = format!("assertion `{expression}` failed");
        let fault = FaultKind::Assert { expression, file: "a.c".into(), line: 1, function: "f".into() };
        assert_eq!(scene.finding(fault).message, message);
        let finding =
            scene.finding(write(BASE + 64, Problem::OutOfBounds, object(ObjectKind::Parameters, None)));
        assert_eq!(finding.message, "write of 4 bytes just past the end of the 64-byte parameter block");
    }
}

#[test]
fn an_allocation_is_named_as_its_allocator_would() {
    let allocation = object(ObjectKind::Device, None).unwrap();
    for (allocator, noun) in
        [("cudaMalloc", "device allocation"), ("clCreateBuffer", "buffer"), ("clone", "device allocation")]
    {
        let mut scene = Scene::new(Api::Cuda);
        scene.allocator = allocator;
        let leaks = Finding::from_leaks(std::slice::from_ref(&allocation), &scene);
        assert_eq!(leaks[0].message, format!("the 64-byte {noun} is never freed"));
        let unused = Finding::from_unused(&allocation, 16, 48, &scene);
        assert_eq!(unused.message, format!("the 64-byte {noun} has 16 bytes (25%) that are never written"));
    }
}

#[test]
fn commands_are_ordered_by_their_own_apis_means() {
    let cuda = ("device allocation races with a write by copy in another stream", "cudaStreamWaitEvent");
    let opencl = ("buffer races with a write by copy that no queue or event orders with it", "wait list");
    for (api, (end, means)) in [(Api::Cuda, cuda), (Api::OpenCl, opencl)] {
        let (mut scene, mut streams, mut memory) =
            (Scene::new(api), Streams::default(), Memory::new(1 << 20));
        scene.allocator = "copy";
        let (context, Address(start)) =
            (ContextId(1), memory.allocate(64, Origin::Host(ALLOCATION)).unwrap());
        if api == Api::OpenCl {
            streams.note_opencl(context);
        }
        let [_, findings] = [1, 2].map(|id| {
            let written = std::iter::once(start..start + 64).collect();
            let moved =
                Moved { site: id, read: Vec::new(), written, is_staged: false, has_changed: &|_| true };
            let queue = Queue { id: QueueId(id), order: Order::Independent };
            streams.moved(Timeline { context, queue }, moved, &memory, &scene)
        });
        assert_eq!(findings[0].message, format!("copy: write in the 64-byte {end}"));
        assert!(help(&findings[0]).contains(means));
    }
}

#[test]
fn a_stored_finding_comes_back_whole() {
    for scene in APIS.map(Scene::new) {
        let call = HostCall { function: "cudaFree", site: LAUNCH };
        let failure = Finding::from_api_error(call, "cudaErrorInvalidValue", "devPtr=0x8", &scene);
        let faults = scene.faults(object(ObjectKind::Device, None)).into_iter();
        for finding in faults.map(|fault| scene.finding(fault)).chain([failure]) {
            let stored = serde_json::to_string(&finding).unwrap();
            assert_eq!(serde_json::from_str::<Finding>(&stored).unwrap(), finding);
        }
    }
}
