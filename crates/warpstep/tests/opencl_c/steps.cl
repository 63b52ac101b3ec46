inline float twice(float x) {
  return 2 * x;
}

kernel void k(global int *data, read_only image2d_t image) {
  float4 angles = (float4)(0, 1, 2, 3);
  float4 waves = cos(angles);
  float sum = twice(waves.x);
  data[get_global_id(0)] = convert_int_sat(sum);
}
