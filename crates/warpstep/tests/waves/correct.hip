// Correct kernels for AMD's waves. Each is compared with the host, and none may have a finding.
// With an argument, only the kernels with that name run.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <vector>

#define BOTH __host__ __device__
#define APART __attribute__((noinline))
using Word = unsigned;
using Wide = unsigned long long;
constexpr int COUNT = 600;

BOTH Word mix(Word x) { return (x ^ x >> 15) * 0x2c1b3c6du + 12345; }

// What one thread gives, from its index and from data that is the same for all.

BOTH Word diverge(Word i, const Word *in) {
  Word sum = 0, x = i + 1;
  for (int outer = 0; outer < 3; outer++) {
    while (x != 1) {
      if (x & 1) {
        x = 3 * x + 1;
        if (x % 7 == 0) continue;
        sum += in[x % COUNT];
      } else {
        x /= 2;
        if (x == in[0] % 16 + 20) break;
        if (x == 53) return sum;
      }
      switch (x % 5) {
        case 0: sum ^= x; break;
        case 1: sum += in[i];
        case 3: sum *= 3; break;
      }
    }
    x = mix(i + outer) % 200 + 1;
  }
  return sum;
}

template <int N> BOTH Word array(Word i, const Word *in) {
  Word own[N];
  for (int k = 0; k < N; k++) own[k] = in[k] + i;
  for (Word k = 0; k < in[1] % 4 + 3; k++) own[in[k] % N] += own[in[k + 9] % N], own[(i + k) % N] ^= k;
  return own[in[2] % N] + own[mix(i) % N];
}

BOTH Word unaligned(Word i, const Word *in) {
  struct { Wide a; Word b; unsigned short c; } __attribute__((packed)) part;
  memcpy(&part, (const char *)in + i, sizeof part);
  const Word *four = in + i % 500;
  return part.a % 1000003 + part.b + part.c + (four[0] ^ four[1] * four[2]) + four[3] + ((const signed char *)in)[i];
}

BOTH Word uniform(Word i, const Word *in) {
  Wide a = (Wide)in[3] << 32 | in[4], b = (Wide)in[5] << 13;
  int s = in[6], t = in[7];
  Wide r = (a - b) * (a + b) + (a >> (s & 63)) + ((long long)a >> (t & 63)) + (b << (t & 63)) + (a < b);
  r += __builtin_popcountll(a) + __builtin_ctzll(b) + __builtin_clzll(b) + __builtin_clz(in[8] >> 5) + __builtin_ctz(t << 3);
  r += (s < t ? s : t) + (in[6] > in[7] ? in[6] : in[7]) + (s < 0 ? -s : s) + (short)s + (signed char)t + (s << 9 >> 20);
  r += __builtin_bitreverse32(s) + __builtin_bitreverse64(a) + (in[6] >> 7 & 0x7ff) + ((1u << (t & 31)) - 1) + (s & ~t);
  r += ((long long)s * t >> 32) + in[8] / (in[9] % 100 + 1) + (in[9] >> (s & 31) & 1 ? a | 1ull << 40 : b & ~(1ull << 20));
  return r + (r >> 32) + i;
}

BOTH Word roots(Word i, const Word *in) {
  // Zero, subnormals, infinity and all between.
  Word bits = i < 8 ? i : i == 8 ? 0x7f800000 : in[i] % 0x7f800000 >> (i & 4);
  float x = __builtin_bit_cast(float, bits), y = __builtin_bit_cast(float, in[i] % 0x7f000000 + 1);
  return __builtin_bit_cast(Word, __builtin_sqrtf(x)) ^ 3 * __builtin_bit_cast(Word, x / y);
}

APART BOTH Word fibonacci(Word n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
APART BOTH Word twice(Word x) { return 2 * x; }
APART BOTH Word squared(Word x) { return x * x; }
struct Many { Word words[40]; };
APART BOTH Word pick(Many many, Word which, Word *seen) { return ++*seen, many.words[which % 40]; }
BOTH Word calls(Word i, const Word *in) {
  Word (*choices[])(Word) = {twice, squared, fibonacci}, seen = 0;
  Many many;
  for (int k = 0; k < 40; k++) many.words[k] = in[k] ^ i;
  Word picked = i % 4 ? pick(many, i, &seen) : 0;
  return choices[in[i] % 3](i % 6) + picked + seen;
}

template <Word (*F)(Word, const Word *)> __global__ void each(const Word *in, Word *out) {
  Word size = blockDim.x * blockDim.y * blockDim.z, block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  Word i = block * size + threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if (i < COUNT) out[i] = F(i, in);
}

// Kernels of 2 blocks of 128 threads.

__global__ void bytes(const Word *in, Word *out) {
  Wide value = (Wide)in[threadIdx.x] * 77777;
  if (blockIdx.x == 0) memcpy((char *)out + 1 + 8 * threadIdx.x, &value, 8);
}

__device__ Word before[64], after[64];
__constant__ Word table[5] = {3, 1, 4, 1, 5};
__global__ void neighbours(const Word *in, Word *out) {
  Word t = threadIdx.x, sum = 0;
  if (blockIdx.x || t == 0 || t > 64) return;
  after[t - 1] = table[t % 5];
  for (const Word *p = before + t - 1; p != before + 64; p++) sum += *p + in[*p];
  out[t] = after[t - 1] + sum;
}

// The last rounds need no barrier, since a wave runs in step.
__global__ void in_step(const Word *in, Word *out) {
  __shared__ Word all[128];
  volatile Word *part = all;
  Word t = threadIdx.x;
  part[t] = in[blockIdx.x * 128 + t];
  for (int gap = 64; gap; gap /= 2) {
    if (2 * gap > warpSize) __syncthreads();
    if (t < gap) part[t] += part[t + gap];
  }
  if (t == 0) out[blockIdx.x] = part[0];
}

__global__ void exchange(const Word *in, Word *out) {
  Word t = threadIdx.x, own = in[t], lane = t % warpSize;
  Word pushed = __builtin_amdgcn_ds_permute((lane + 3) % warpSize * 4, own);
  Word swapped = __builtin_amdgcn_ds_swizzle(own, 0x041f), quad = __builtin_amdgcn_ds_swizzle(own, 0x801b);
  Word sum = __shfl_xor(own, warpSize / 2) + 3 * pushed + 5 * swapped + 7 * quad + __popcll(__ballot(own & 1));
  if (lane >= warpSize - 5) sum += __builtin_amdgcn_readfirstlane(own);
  if (blockIdx.x == 0) out[t] = sum;
}

__global__ void buffer(const Word *in, Word *out) {
  auto words = __builtin_amdgcn_make_buffer_rsrc((void *)in, 0, 100 * 4, warpSize == 64 ? 0x20000 : 0x31004000);
  if (blockIdx.x == 0) out[threadIdx.x] = 1 + __builtin_amdgcn_raw_buffer_load_b32(words, threadIdx.x * 4, 0, 0);
}

__global__ void atomics(const Word *in, Word *out) {
  __shared__ Word own[4];
  __shared__ float sum;
  Word t = threadIdx.x, x = in[blockIdx.x * 128 + t];
  if (t < 4) own[t] = 0, sum = 0;
  __syncthreads();
  atomicAdd(&own[x % 2], x), atomicMax(&own[2], x), atomicSub(&own[3], x), atomicAdd(&sum, float(x % 8));
  atomicXor(out + 4, x), atomicInc(out + 5, 99), atomicAdd((Wide *)(out + 6), (Wide)x);
  atomicAdd((float *)out + 8, float(x % 8)), atomicAdd((double *)(out + 10), double(x)), atomicMax((float *)out + 12, float(x % 999));
  if (x > out[14]) atomicMax(out + 14, x);
  atomicAdd((float *)out + 16 + x % 4, 1.0f);
  for (Word old = out[13], seen; (seen = atomicCAS(out + 13, old, old + 3)) != old;) old = seen;
  __syncthreads();
  if (t == 0) atomicAdd(out, own[0]), atomicAdd(out + 1, own[1]), atomicMax(out + 2, own[2]), atomicAdd(out + 3, own[3]), atomicAdd(out + 9, Word(sum));
}

__global__ void peek(const Word *in, Word *out) {
  int *taken = (int *)out;
  if (*taken < 1000 && atomicAdd(taken, 1) < 40) atomicAdd(out + 1, 1);
}

__global__ void last_block(const Word *in, Word *out) {
  __shared__ bool is_last;
  Word t = threadIdx.x;
  out[256 + blockIdx.x * 128 + t] = in[blockIdx.x * 128 + t];
  __threadfence();
  __syncthreads();
  if (t == 0) is_last = atomicInc(out + 200, 1) == 1;
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  out[t] = out[256 + t] + out[384 + t];
}

__global__ void message(const Word *in, Word *out) {
  Word t = threadIdx.x;
  if (t >= 8) return;
  if (blockIdx.x == 1) {
    out[256 + t] = in[t];
    __hip_atomic_store(out + 128 + t, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
  } else {
    while (!__hip_atomic_load(out + 128 + t, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
    out[t] = out[256 + t];
  }
}

__global__ void lock(const Word *in, Word *out) {
  if (threadIdx.x % 64) return;
  for (Word free = 0; !__hip_atomic_compare_exchange_strong(out + 1, &free, 1, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);) free = 0;
  out[0] += in[threadIdx.x];
  __hip_atomic_store(out + 1, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

__global__ void between_waves(const Word *in, Word *out) {
  __shared__ volatile Word is_ready;
  __shared__ Word data;
  if (threadIdx.x == 0) is_ready = 0;
  __syncthreads();
  if (threadIdx.x == 127) {
    data = in[blockIdx.x];
    __threadfence_block();
    is_ready = 1;
  } else if (threadIdx.x == 0) {
    while (!is_ready) {}
    __threadfence_block();
    out[blockIdx.x] = data;
  }
}

std::vector<Word> in(COUNT);
Word *device_in, *device_out;
const char *only;

template <class F> void test(const char *name, void (*kernel)(const Word *, Word *), dim3 grid, dim3 block, F expect) {
  if (only && strcmp(only, name)) return;
  std::vector<Word> got(COUNT), want(COUNT);
  hipMemset(device_out, 0, COUNT * 4);
  hipLaunchKernelGGL(kernel, grid, block, 0, 0, device_in, device_out);
  hipMemcpy(got.data(), device_out, COUNT * 4, hipMemcpyDeviceToHost);
  expect(want.data());
  for (int i = 0; i < COUNT; i++)
    if (got[i] != want[i]) return (void)printf("%s: word %d is %u, not %u\n", name, i, got[i], want[i]);
}

#define EACH(f, grid, block) test(#f, each<f>, grid, block, [](Word *out) { for (int i = 0; i < COUNT; i++) out[i] = f(i, in.data()); })
#define TEST(kernel, ...) test(#kernel, kernel, 2, 128, [&](Word *out) { __VA_ARGS__; })
#define FOR(count) for (Word t = 0; t < count; t++)

int main(int argc, char **argv) {
  only = argv[1];
  hipDeviceProp_t device;
  hipGetDeviceProperties(&device, 0);
  Word wave = device.warpSize;
  FOR(COUNT) in[t] = mix(mix(t + 1));
  hipMalloc(&device_in, COUNT * 4), hipMalloc(&device_out, COUNT * 4);
  hipMemcpy(device_in, in.data(), COUNT * 4, hipMemcpyHostToDevice);
  EACH(diverge, 5, 128);
  EACH(diverge, dim3(2, 2, 2), dim3(5, 3, 5));
  EACH(array<8>, 5, 128);
  EACH(array<16>, 6, 100);
  EACH(array<100>, 5, 128);
  EACH(unaligned, 5, 128);
  EACH(uniform, 5, 128);
  EACH(roots, 5, 128);
  EACH(calls, 7, 90);
  TEST(bytes, FOR(128) { Wide value = (Wide)in[t] * 77777; memcpy((char *)out + 1 + 8 * t, &value, 8); });
  TEST(neighbours, FOR(64) out[t + 1] = "\3\1\4\1\5"[(t + 1) % 5] + (64 - t) * in[0]);
  TEST(in_step, FOR(256) out[t / 128] += in[t]);
  TEST(exchange, FOR(128) {
    Word first = t / wave * wave;
    out[t] = in[t ^ wave / 2] + 3 * in[first + (t + wave - 3) % wave] + 5 * in[t ^ 1] + 7 * in[t ^ 3];
    for (Word lane = 0; lane < wave; lane++) out[t] += in[first + lane] & 1;
    if (t - first >= wave - 5) out[t] += in[first + wave - 5];
  });
  TEST(buffer, FOR(128) out[t] = 1 + (t < 100 ? in[t] : 0));
  TEST(atomics, FOR(256) {
    Word x = in[t];
    float *singles = (float *)out;
    out[x % 2] += x, out[2] = std::max(out[2], x), out[3] -= x, out[4] ^= x, out[5] = 256 % 100, out[9] += x % 8, out[13] += 3;
    *(Wide *)(out + 6) += x, singles[8] += x % 8, *(double *)(out + 10) += x, singles[16 + x % 4]++;
    out[14] = out[2], singles[12] = std::max(singles[12], float(x % 999));
  });
#ifdef __OPTIMIZE__
  TEST(peek, out[0] = 256, out[1] = 40);
#endif
  TEST(last_block, FOR(256) out[t % 128] += out[256 + t] = in[t]);
  TEST(message, FOR(8) out[t] = out[256 + t] = in[t], out[128 + t] = 1);
  TEST(lock, out[0] = 2 * (in[0] + in[64]));
  TEST(between_waves, FOR(2) out[t] = in[t]);
  hipFree(device_in), hipFree(device_out);
  puts("done");
}
