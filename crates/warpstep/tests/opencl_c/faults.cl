// Each built-in function goes out of bounds on a line that is marked.
void helper(global int *data) {
  atomic_inc(data + 64);  // out-of-bounds
}

kernel void k(global int *data, write_only image2d_t image) {
  local int near[8];
  event_t event = async_work_group_copy(near, data, 9, 0);  // out-of-bounds
  wait_group_events(1, &event);
  if (get_global_id(0) != 0) return;
  int3 fits = vload3(0, data + 61) + vload3(1, near + 2);
  int4 spills = vload4(0, data + 61);  // out-of-bounds
  vstore3(fits + spills.xyw, 0, data + 61);
  write_imagef(image, (int2)(3, 3), 1);
  write_imagef(image, (int2)(4, 0), 1);  // out-of-bounds
  frexp(2.0f, data - 1);  // out-of-bounds
  helper(data);
}
