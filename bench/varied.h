// More kernels in the manner of kernels.h, one or two for each kind of work that those ten leave out.
#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define DEVICE
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define LOCAL_X ((int)get_local_id(0))
#define LOCAL_Y ((int)get_local_id(1))
#define GROUP_X ((int)get_group_id(0))
#define GROUP_Y ((int)get_group_id(1))
#define GLOBAL_X ((int)get_global_id(0))
#define GLOBAL_Y ((int)get_global_id(1))
#define atomicAdd atomic_add
#define expf exp
#define sinf sin
#define cosf cos
#define tanhf tanh
#define fmaxf fmax
typedef ulong u64;
#else
#include <cuda_fp16.h>
#define KERNEL __global__ void
#define GLOBAL
#define SHARED __shared__
#define DEVICE __device__
#define SYNC() __syncthreads()
#define LOCAL_X ((int)threadIdx.x)
#define LOCAL_Y ((int)threadIdx.y)
#define GROUP_X ((int)blockIdx.x)
#define GROUP_Y ((int)blockIdx.y)
#define GLOBAL_X ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define GLOBAL_Y ((int)(blockIdx.y * blockDim.y + threadIdx.y))
#define vload_half(i, from) __half2float((from)[i])
#define vstore_half(value, i, to) ((to)[i] = __float2half(value))
typedef unsigned long long u64;
#endif

typedef unsigned char u8;

KERNEL fill(GLOBAL int *out, int n) {
  if (GLOBAL_X < n) out[GLOBAL_X] = GLOBAL_X;
}

KERNEL transpose(GLOBAL const float *in, GLOBAL float *out, int n) {
  out[GLOBAL_X * n + GLOBAL_Y] = in[GLOBAL_Y * n + GLOBAL_X];
}

KERNEL tiles(GLOBAL const float *in, GLOBAL float *out, int n) {
  SHARED float tile[32][33];
  for (int j = 0; j < 32; j += 8) tile[LOCAL_Y + j][LOCAL_X] = in[(GROUP_Y * 32 + LOCAL_Y + j) * n + GLOBAL_X];
  SYNC();
  for (int j = 0; j < 32; j += 8)
    out[(GROUP_X * 32 + LOCAL_Y + j) * n + GROUP_Y * 32 + LOCAL_X] = tile[LOCAL_X][LOCAL_Y + j];
}

KERNEL scan(GLOBAL const int *in, GLOBAL int *out, int n) {
  SHARED int part[256];
  int t = LOCAL_X;
  part[t] = in[GLOBAL_X];
  SYNC();
  for (int step = 1; step < 256; step <<= 1) {
    int earlier = t >= step ? part[t - step] : 0;
    SYNC();
    part[t] += earlier;
    SYNC();
  }
  out[GLOBAL_X] = part[t];
}

KERNEL sweeps(GLOBAL const int *in, GLOBAL int *out, int n) {
  SHARED int part[512];
  int t = LOCAL_X, step = 1;
  part[2 * t] = in[2 * GLOBAL_X], part[2 * t + 1] = in[2 * GLOBAL_X + 1];
  for (int busy = 256; busy > 0; busy >>= 1, step <<= 1) {
    SYNC();
    if (t < busy) part[step * (2 * t + 2) - 1] += part[step * (2 * t + 1) - 1];
  }
  if (t == 0) part[511] = 0;
  for (int busy = 1; busy < 512; busy <<= 1) {
    step >>= 1;
    SYNC();
    if (t < busy) {
      int a = step * (2 * t + 1) - 1, b = a + step, left = part[a];
      part[a] = part[b], part[b] += left;
    }
  }
  SYNC();
  out[2 * GLOBAL_X] = part[2 * t], out[2 * GLOBAL_X + 1] = part[2 * t + 1];
}

KERNEL bitonic(GLOBAL const int *in, GLOBAL int *out, int n) {
  SHARED int keys[256];
  int t = LOCAL_X;
  keys[t] = in[GLOBAL_X];
  SYNC();
  for (int size = 2; size <= 256; size <<= 1)
    for (int step = size >> 1; step > 0; step >>= 1) {
      int other = t ^ step;
      if (other > t) {
        int a = keys[t], b = keys[other];
        if ((a > b) == ((t & size) == 0)) keys[t] = b, keys[other] = a;
      }
      SYNC();
    }
  out[GLOBAL_X] = keys[t];
}

KERNEL median(GLOBAL const int *in, GLOBAL int *out, int n) {
  int window[9];
  for (int k = 0; k < 9; k++) {
    int value = in[GLOBAL_X + k], at = k;
    for (; at > 0 && window[at - 1] > value; at--) window[at] = window[at - 1];
    window[at] = value;
  }
  out[GLOBAL_X] = window[4];
}

KERNEL tally(GLOBAL const int *in, GLOBAL int *out, int n) {
  int counts[16], most = 0;
  for (int k = 0; k < 16; k++) counts[k] = 0;
  for (int k = 0; k < 32; k++) counts[in[k * n + GLOBAL_X] & 15]++;
  for (int k = 0; k < 16; k++) most = max(most, counts[k]);
  out[GLOBAL_X] = most;
}

KERNEL hash(GLOBAL u64 *out, int n) {
  u64 x = GLOBAL_X;
  for (int k = 0; k < 16; k++) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ul + k;
    x = (x ^ x >> 27) * 0x94d049bb133111ebul;
  }
  out[GLOBAL_X] = x;
}

KERNEL power(GLOBAL int *out, int n) {
  u64 base = GLOBAL_X, result = 1;
  for (int bits = n - 2; bits; bits >>= 1, base = base * base % (u64)n)
    if (bits & 1) result = result * base % (u64)n;
  out[GLOBAL_X] = result;
}

KERNEL collatz(GLOBAL int *steps, int n) {
  int k = 0;
  for (u64 x = GLOBAL_X + 1; x != 1; k++) x = x & 1 ? 3 * x + 1 : x >> 1;
  steps[GLOBAL_X] = k;
}

KERNEL search(GLOBAL const int *sorted, GLOBAL const int *keys, GLOBAL int *out, int n) {
  int key = keys[GLOBAL_X], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  out[GLOBAL_X] = low;
}

KERNEL doubles(GLOBAL const double *in, GLOBAL double *out, int n) {
  double x = in[GLOBAL_X], sum = 0;
  for (int k = 0; k < 12; k++) sum = sum * x + 1.0 / (k + 1);
  out[GLOBAL_X] = sum / sqrt(1 + x * x) + exp(-x) * log(1 + x);
}

KERNEL jacobi(GLOBAL const double *in, GLOBAL double *out, int n) {
  int x = GLOBAL_X, y = GLOBAL_Y, i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = 0.25 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

KERNEL grey(GLOBAL const u8 *rgb, GLOBAL u8 *out, int n) {
  int i = GLOBAL_X;
  if (i < n) out[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

KERNEL blur(GLOBAL const u8 *in, GLOBAL u8 *out, int n) {
  int sum = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++) sum += in[min(max(GLOBAL_Y + dy, 0), n - 1) * n + min(max(GLOBAL_X + dx, 0), n - 1)];
  out[GLOBAL_Y * n + GLOBAL_X] = sum / 9;
}

KERNEL halves(GLOBAL const half *in, GLOBAL half *out, int n) {
  float x = vload_half(GLOBAL_X, in);
  vstore_half(fmaxf(0.5f * x - 0.25f, 0.0f), GLOBAL_X, out);
}

KERNEL waves(GLOBAL const float *in, GLOBAL float *out, int n) {
  float x = in[GLOBAL_X];
  out[GLOBAL_X] = sinf(8 * x) * cosf(3 * x) + tanhf(2 * x - 1);
}

KERNEL matmul(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[GLOBAL_Y * n + k] * b[k * n + GLOBAL_X];
  c[GLOBAL_Y * n + GLOBAL_X] = sum;
}

KERNEL counters(GLOBAL const int *in, GLOBAL int *bins, int n) {
  if (GLOBAL_X < n) atomicAdd(&bins[in[GLOBAL_X]], 1);
}
