#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void k(global int *data, read_only image2d_t image) {
  if (get_global_id(0) != 5) return;
  int status = printf("plain\n");
  printf("%d %s %c %5.2f %ld %#hx%%\n", status, "text", 'c', 2.5f, -1L << 40, (ushort)0xabcd);
  printf("%2.2v4hlf %d\n", (float4)(1, 2, 3, 4), 5);
  printf("%d %#v4hhx %v3hhd %d\n", 1, (uchar4)(0xfa, 0xfb, 0xfc, 0xfd), (char3)(-1, 0, 1), 2);
  printf("%v3hld %v2hu %v2ld\n", (int3)(-7, 8, 9), (ushort2)(65535, 1), (long2)(1L << 33, -1));
  printf("%v2hg %v3lg %v16lg\n", (half2)(0.5h, -2), (double3)(1e100, 2, 3), (double16)1);
}
