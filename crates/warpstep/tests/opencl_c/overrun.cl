kernel void k(global int *data, read_only image2d_t image) {
  local int near[3];
  if (get_global_id(0) == 0) printf("%d\n", near[data[0] + INDEX]);
}
