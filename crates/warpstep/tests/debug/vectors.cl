// The kernel computes what vectors.gdb also asks the debugger for, so that the two can be compared.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

typedef struct { char tag; float3 position; } Body;

float3 doubled(float3 v) { return v + v; }
uchar16 reversed(uchar16 v) { return v.sfedcba9876543210; }
half2 swapped(half2 v) { return v.yx; }
Body moved(Body body, float3 by) { body.position += by; return body; }
int first(local int *tile, global int *out, private int *own) { return *own = tile[0] + out[0]; }

kernel void vectors(global int *out, local int *tile) {
  int id = get_global_id(0);
  char4 c = (char4)(2, -4, 8, 127);
  uint4 u = (uint4)(1, 2, 0x80000000, 33);
  float3 f = (float3)(0.5f, -1.5f, 300.75f);
  half2 h = (half2)(1.5h, 0.1h);
  uchar16 bytes = (uchar16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  Body body = {'b', f};
  tile[get_local_id(0)] = id;
  char4 shifted = c << (char4)(1, 9, 8, 1);
  uint4 chosen = u ? u : (uint4)(7);
  int3 less = f < 1.0f;
  uchar3 clamped = convert_uchar3_sat_rte(f);
  half product = h.y * 3;
  int wrapped = 1 << u.w;
  out[id - get_global_offset(0)] = c.x + bytes.s1 + u.y;
}
