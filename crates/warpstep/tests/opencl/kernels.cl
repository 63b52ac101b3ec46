kernel void affine(global int *values, int scale, int shift) {
  size_t i = get_global_id(0);
  values[i] = values[i] * scale + shift;
}

kernel void copy(global const int *from, global int *to) {
  to[get_global_id(0)] = from[get_global_id(0)];
}

kernel void swap_halves(global int *values, local int *first, local int *second) {
  size_t i = get_local_id(0), n = get_local_size(0);
  first[i] = values[i];
  second[i] = values[n + i];
  barrier(CLK_LOCAL_MEM_FENCE);
  values[i] = second[n - 1 - i];
  values[n + i] = first[n - 1 - i];
}

kernel void place(global int *out) {
  size_t x = get_global_id(0), y = get_global_id(1);
  out[(y - get_global_offset(1)) * get_global_size(0) + x - get_global_offset(0)] = get_work_dim() * 10000 + y * 100 + x;
}

typedef struct { char small; long large; } Pair;

kernel void by_value(global int *out, char c, Pair pair, int3 three, global int *absent) {
  out[0] = c + pair.small + (pair.large >> 32) + three.z + (absent == 0);
}

kernel __attribute__((reqd_work_group_size(4, 1, 1))) void in_fours(global int *out) {
  out[get_global_id(0)] = get_local_size(0);
}

kernel void sample(read_only image2d_t image, sampler_t sampler, global int *out) {
  int x = get_global_id(0);
  out[x] = read_imagei(image, sampler, (int2)(x, 1)).x;
}

kernel void paint(write_only image2d_t image) {
  write_imagei(image, (int2)(get_global_id(0), 0), (int4)(7));
}

kernel void leave_early(global int *values) {
  if (get_local_id(0) == 3) return;
  barrier(CLK_GLOBAL_MEM_FENCE);
  values[get_global_id(0)] = 1;
}

kernel void components(global int4 *out, int last) {
  local int2 pair;
  if (get_local_id(0) == 0) pair.x = 1; else pair.y = 2;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    pair = pair.yx;
    out[0].zx = pair;
    out[1].wzyx = (int4)(5, 6, 7, 8);
  } else {
    out[0].y = 3;
    out[0][last] = 4;
  }
}
