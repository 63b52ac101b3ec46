// Work-item functions, barriers and fences. `abi::environment` gives the values of %envreg3 to %envreg9.

#define GROUP_ID (uint3)(__nvvm_read_ptx_sreg_ctaid_x(), REGISTER("ctaid.y"), REGISTER("ctaid.z"))
#define GROUPS (uint3)(__nvvm_read_ptx_sreg_nctaid_x(), REGISTER("nctaid.y"), REGISTER("nctaid.z"))

HELPER uint on_axis(uint3 values, uint axis, uint beyond) {
  return axis == 0 ? values.x : axis == 1 ? values.y : axis == 2 ? values.z : beyond;
}

BUILTIN uint get_work_dim(void) { return REGISTER("envreg3"); }
BUILTIN size_t get_local_id(uint axis) { return on_axis(LOCAL_ID, axis, 0); }
BUILTIN size_t get_local_size(uint axis) { return on_axis(LOCAL_SIZE, axis, 1); }
BUILTIN size_t get_enqueued_local_size(uint axis) { return get_local_size(axis); }
BUILTIN size_t get_group_id(uint axis) { return on_axis(GROUP_ID, axis, 0); }
BUILTIN size_t get_num_groups(uint axis) { return on_axis(GROUPS, axis, 1); }
BUILTIN size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }

BUILTIN size_t get_global_offset(uint axis) {
  uint3 low = (uint3)(REGISTER("envreg4"), REGISTER("envreg6"), REGISTER("envreg8"));
  uint3 high = (uint3)(REGISTER("envreg5"), REGISTER("envreg7"), REGISTER("envreg9"));
  return (size_t)on_axis(high, axis, 0) << 32 | on_axis(low, axis, 0);
}

HELPER size_t place(uint axis) { return get_group_id(axis) * get_local_size(axis) + get_local_id(axis); }

BUILTIN size_t get_global_id(uint axis) { return place(axis) + get_global_offset(axis); }
BUILTIN size_t get_local_linear_id(void) { return local_linear_id(); }

BUILTIN size_t get_global_linear_id(void) {
  return (place(2) * get_global_size(1) + place(1)) * get_global_size(0) + place(0);
}

// Barriers in the two arms of a branch must stay apart, or their divergence would go unseen.
#define BARRIER(orders) [[clang::nomerge]] __asm__ volatile("bar.sync" orders " 0;" ::: "memory")
#define FENCE(kind) __asm__ volatile("fence." kind ";" ::: "memory")

// The modifiers are not PTX's: they tell the race check which memory the barrier orders.
BUILTIN void barrier(cl_mem_fence_flags flags) {
  bool is_global = flags & (CLK_GLOBAL_MEM_FENCE | CLK_IMAGE_MEM_FENCE), is_local = flags & CLK_LOCAL_MEM_FENCE;
  if (is_global && is_local) BARRIER("");
  else if (is_global) BARRIER(".orders::global");
  else if (is_local) BARRIER(".orders::shared");
  else BARRIER(".orders::none");
}

BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { barrier(flags); }

BUILTIN void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
  if (scope == memory_scope_device && flags & CLK_GLOBAL_MEM_FENCE) __nvvm_membar_gl();
  barrier(flags);
}

BUILTIN void wait_group_events(int count, event_t *events) { BARRIER(""); }

BUILTIN void mem_fence(cl_mem_fence_flags flags) {
  if (flags & CLK_GLOBAL_MEM_FENCE) __nvvm_membar_gl();
  else __nvvm_membar_cta();
}

BUILTIN void read_mem_fence(cl_mem_fence_flags flags) {
  if (flags & CLK_GLOBAL_MEM_FENCE) FENCE("acquire.gpu");
  else FENCE("acquire.cta");
}

BUILTIN void write_mem_fence(cl_mem_fence_flags flags) {
  if (flags & CLK_GLOBAL_MEM_FENCE) FENCE("release.gpu");
  else FENCE("release.cta");
}

BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
  cl_mem_fence_flags reach = scope == memory_scope_device ? flags : CLK_LOCAL_MEM_FENCE;
  if (order == memory_order_acquire) read_mem_fence(reach);
  else if (order == memory_order_release) write_mem_fence(reach);
  else if (order != memory_order_relaxed) mem_fence(reach);
}

// clang calls this for a sampler that the source declares. A sampler is just its bits.
__attribute__((always_inline)) constant void *__translate_sampler_initializer(int bits) {
  return (constant void *)(size_t)bits;
}
