// An optimiser left to itself would hide the marked bugs, or add a race to the unmarked lines.
kernel void k(global int *restrict data, read_only image2d_t image) {
  local int first_only, never_read[8];
  int id = get_local_id(0), found = 0;
  data += 32 * get_group_id(0);
  if (id == 0) first_only = data[0];
  mem_fence(CLK_LOCAL_MEM_FENCE);
  if (id == 0) found = first_only;
  data[id] = found;
  if (id < 9) never_read[id] = 1;  // out-of-bounds
  if (id & 1) {
    barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
    data[id] += 1;
  } else {
    barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
    data[id] *= 3;
  }
}
