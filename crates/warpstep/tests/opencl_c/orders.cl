// What a barrier's flags and an atomic's scope order. There are two work-groups of 32.
kernel void k(global int *data, read_only image2d_t image) {
  local int tile[32], other[32];
  int id = get_local_id(0), group = get_group_id(0), sum = 0;
  global int *own = data + 16 * group;
  global atomic_int *counters = (global atomic_int *)data + 32;

  if (id < 16) tile[id] = own[15 - id];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (id < 16) own[id] = tile[15 - id] + 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  sum += own[(id + 1) % 16];  // race
  other[id] = id;
  barrier(CLK_GLOBAL_MEM_FENCE);
  sum += own[(id + 2) % 16];
  sum += other[31 - id];  // race
  barrier(CLK_LOCAL_MEM_FENCE);
  sum += other[(id + 1) % 32];
  if (id < 16) own[id] = id;
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  barrier(CLK_LOCAL_MEM_FENCE);
  sum += own[(id + 3) % 16];

  atomic_fetch_add_explicit(counters + group, sum, memory_order_relaxed, memory_scope_work_group);
  atomic_fetch_add_explicit(counters + 2, 1, memory_order_relaxed, memory_scope_device);
  atomic_fetch_add_explicit(counters + 3, 1, memory_order_relaxed, memory_scope_work_group);  // race
  if (id != 0) return;
  if (group == 0) {
    data[40] = 1;
    atomic_store_explicit(counters + 4, 1, memory_order_release, memory_scope_device);
    data[41] = 1;
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acquire, memory_scope_device);
    atomic_store_explicit(counters + 5, 1, memory_order_relaxed, memory_scope_device);
  } else {
    while (!atomic_load_explicit(counters + 4, memory_order_acquire, memory_scope_device)) {}
    data[42] = data[40];
    while (!atomic_load_explicit(counters + 5, memory_order_acquire, memory_scope_device)) {}
    data[43] = data[41];  // race
  }
}
