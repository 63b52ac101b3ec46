//! NVTX's heaps, regions and permissions (nvToolsExtMem.h), as declarations to the device.
//!
//! A heap's handle and a region's are their addresses, as that header says. The functions return no status, so
//! one that is given a null pointer does nothing.

use std::ffi::c_void;

use protocol::{Allowed, Declaration, Request};

use crate::call_site;
use crate::errors::Result;
use crate::ffi::{Handle, In, Out, Pointer, Text};
use crate::state::{self, PRIMARY};
use crate::thread::THREAD;

const VIRTUAL_ADDRESS: u32 = 1;
const SUB_ALLOCATOR: u32 = 1;
const ASCII: u32 = 1;
const RESET: u32 = 8;
const STREAM_SCOPE: u32 = 2;

/// `nvtxMemVirtualRangeDesc_t`
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Span {
    size: u64,
    address: u64,
}

/// `nvtxMemHeapDesc_t`
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Heap<'a> {
    header: u64,
    usage: u32,
    kind: u32,
    span_size: usize,
    span: In<'a, Span>,
    category: u32,
    name_kind: u32,
    name: Text<'a>,
}

/// The end of each kind of batch.
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Elements<'a> {
    count: usize,
    size: usize,
    first: In<'a, u8>,
}

impl Elements<'_> {
    /// Later releases may have longer elements.
    fn read<T: Copy>(self) -> impl Iterator<Item = T> {
        let stride = self.size.max(size_of::<T>());
        // SAFETY: the caller gave so many elements, for as long as its call lasts.
        let element =
            move |index| unsafe { In::<T>::kept(Handle(self.first.address() + (index * stride) as u64)) };
        (0..if self.first.is_null() { 0 } else { self.count })
            .filter_map(move |index| element(index).get().ok())
    }
}

/// For resizing, unregistering, naming and marking. `kind` is that of the memory or of the references.
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Batch<'a> {
    header: u32,
    kind: u32,
    elements: Elements<'a>,
}

/// `nvtxMemPermissionsAssignBatch_t`, and the start of `nvtxMemRegionsRegisterBatch_t`.
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct OwnedBatch<'a> {
    header: u32,
    kind: u32,
    owner: u64,
    elements: Elements<'a>,
}

#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Regions<'a> {
    batch: OwnedBatch<'a>,
    handles: Out<'a, u64>,
}

/// The start of `nvtxMemRegionNameDesc_t`.
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Label<'a> {
    reference_kind: u32,
    name_kind: u32,
    address: u64,
    name: Text<'a>,
}

/// `nvtxMemPermissionsAssignRegionDesc_t`
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Permit {
    flags: u32,
    reference_kind: u32,
    address: u64,
}

fn declare(function: &str, declarations: impl IntoIterator<Item = Declaration>) {
    let mut state = state::lock();
    if state.reports_errors() {
        let site = call_site::capture(function);
        declarations
            .into_iter()
            .for_each(|it| state.post_from(Some(site.clone()), PRIMARY, Request::Declare(it)));
    }
}

fn allowed(flags: u32) -> Allowed {
    Allowed { read: flags & 1 != 0, write: flags & 2 != 0, atomic: flags & 4 != 0 }
}

fn assigned(flags: u32) -> Option<Allowed> {
    (flags & RESET == 0).then(|| allowed(flags))
}

fn scope(handle: u64) -> u64 {
    if handle == 0 { Declaration::PROCESS_SCOPE } else { handle }
}

fn name(kind: u32, text: Text) -> Option<String> {
    (kind == ASCII).then(|| text.string().ok()).flatten()
}

fn spans(kind: u32, elements: Elements) -> impl Iterator<Item = Span> {
    if kind != VIRTUAL_ADDRESS {
        state::lock().note_once("NVTX's heaps and regions of CUDA arrays are not checked".to_owned());
    }
    elements.read().filter(move |_| kind == VIRTUAL_ADDRESS)
}

fn with<T: Copy>(given: In<T>, act: impl FnOnce(T)) {
    let _: Result = given.get().map(act);
}

extern "C" fn register_heap(_: Pointer, heap: In<Heap>) -> u64 {
    let Ok(heap) = heap.get() else { return 0 };
    let Some(Span { size, address }) =
        spans(heap.kind, Elements { count: 1, size: 0, first: heap.span.cast() }).next()
    else {
        return state::lock().new_handle().0;
    };
    // A heap that starts another gets the next number.
    let pool = (address..).find(|&pool| state::lock().declared_pools.insert(pool)).unwrap_or(address);
    let (is_exclusive, name) = (heap.usage == SUB_ALLOCATOR, name(heap.name_kind, heap.name));
    declare("nvtxMemHeapRegister", [Declaration::Pool { pool, address, size, is_exclusive, name }]);
    pool
}

extern "C" fn unregister_heap(_: Pointer, pool: u64) {
    state::lock().declared_pools.remove(&pool);
    declare("nvtxMemHeapUnregister", [Declaration::DropPool(pool)]);
}

extern "C" fn reset_heap(_: Pointer, pool: u64) {
    declare("nvtxMemHeapReset", [Declaration::ResetPool(pool)]);
}

extern "C" fn register_regions(_: Pointer, regions: In<Regions>) {
    with(regions, |Regions { batch, handles }| {
        let spans = Vec::from_iter(spans(batch.kind, batch.elements));
        spans.iter().enumerate().for_each(|(index, span)| _ = handles.set_at(index, span.address));
        let part = |Span { size, address }| Declaration::Part { pool: batch.owner, address, size };
        declare("nvtxMemRegionsRegister", spans.into_iter().map(part));
    });
}

extern "C" fn resize_regions(_: Pointer, batch: In<Batch>) {
    let resize = |Span { size, address }| Declaration::Resize { address, size };
    with(batch, |batch| declare("nvtxMemRegionsResize", spans(batch.kind, batch.elements).map(resize)));
}

extern "C" fn unregister_regions(_: Pointer, batch: In<Batch>) {
    with(batch, |batch| {
        declare("nvtxMemRegionsUnregister", batch.elements.read().map(Declaration::DropPart))
    });
}

extern "C" fn name_regions(_: Pointer, batch: In<Batch>) {
    let named =
        |it: Label| Some(Declaration::Name { address: it.address, name: name(it.name_kind, it.name)? });
    with(batch, |batch| declare("nvtxMemRegionsName", batch.elements.read().filter_map(named)));
}

extern "C" fn assign_permissions(_: Pointer, batch: In<OwnedBatch>) {
    with(batch, |OwnedBatch { owner, elements, .. }| {
        let permit = |it: Permit| Declaration::Permit {
            scope: scope(owner),
            address: it.address,
            allowed: assigned(it.flags),
        };
        declare("nvtxMemPermissionsAssign", elements.read().map(permit));
    });
}

extern "C" fn create_permissions(_: Pointer, excluded: u32) -> u64 {
    let scope = state::lock().new_handle().0;
    declare("nvtxMemPermissionsCreate", [Declaration::Scope { scope, inherited: allowed(!excluded) }]);
    scope
}

extern "C" fn destroy_permissions(_: Pointer, scope: u64) {
    declare("nvtxMemPermissionsDestroy", [Declaration::DropScope(scope)]);
}

extern "C" fn reset_permissions(_: Pointer, handle: u64) {
    declare("nvtxMemPermissionsReset", [Declaration::ResetScope(scope(handle))]);
}

/// It holds for this thread's launches. The other scope is for the host's own accesses.
extern "C" fn bind_permissions(domain: Pointer, scope: u64, of: u32, excluded: u32) {
    if of == STREAM_SCOPE && state::lock().reports_errors() {
        unbind_permissions(domain, of);
        let binding = state::lock().new_handle().0;
        declare(
            "nvtxMemPermissionsBind",
            [Declaration::Bind { binding, scope, inherited: allowed(!excluded) }],
        );
        THREAD.with(|thread| thread.binding.set(binding));
    }
}

extern "C" fn unbind_permissions(_: Pointer, of: u32) {
    let binding = (of == STREAM_SCOPE).then(|| THREAD.with(|thread| thread.binding.take()));
    declare("nvtxMemPermissionsUnbind", binding.filter(|&it| it != 0).map(Declaration::Unbind));
}

extern "C" fn process_permissions(_: Pointer) -> u64 {
    Declaration::PROCESS_SCOPE
}

extern "C" fn device_permissions(_: Pointer, device: i32) -> u64 {
    Declaration::device_scope(device as u8)
}

extern "C" fn set_peer_access(_: Pointer, handle: u64, peer: i32, flags: u32) {
    let (scope, owner) = (scope(handle), u8::try_from(peer).ok());
    declare(
        "nvtxMemCudaSetPeerAccess",
        [Declaration::PermitOwner { scope, owner, allowed: assigned(flags) }],
    );
}

extern "C" fn mark_initialized(_: Pointer, _stream: Handle, _is_per_thread: u8, batch: In<Batch>) {
    let set = |Span { size, address }| Declaration::Set { address, size };
    with(batch, |batch| declare("nvtxMemCudaMarkInitialized", spans(batch.kind, batch.elements).map(set)));
}

/// In the order of `NVTX3EXT_CBID_`.
pub fn functions() -> [*const c_void; 17] {
    [
        register_heap as _,
        unregister_heap as _,
        reset_heap as _,
        register_regions as _,
        resize_regions as _,
        unregister_regions as _,
        name_regions as _,
        assign_permissions as _,
        create_permissions as _,
        destroy_permissions as _,
        reset_permissions as _,
        bind_permissions as _,
        unbind_permissions as _,
        process_permissions as _,
        device_permissions as _,
        set_peer_access as _,
        mark_initialized as _,
    ]
}
