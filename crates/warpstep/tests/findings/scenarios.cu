// scenarios NAME [fixed]: one small bug, or the same code just inside the limit.
//
// A comment `NAME => KIND: MESSAGE` is the one finding expected, at that line; `NAME => ROLE` is another
// line among its locations. `NAME -G => ...` needs debug information. The labels are model-labelled.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__constant__ int weights[8];
__device__ int totals[8];
__managed__ int tallies[8];
__device__ int sink;

__global__ void past_end(int *p, int i) { p[i] = 1; }  // past-end => out-of-bounds: write of 4 bytes just past the end of the 64-byte device allocation
__global__ void far_past(int *p, int i) { sink = p[i]; }  // far-past => out-of-bounds: read of 4 bytes starts 4000 bytes past the end of the 64-byte device allocation
__global__ void before(int *p, int i) { sink = p[i]; }  // before => out-of-bounds: read of 4 bytes starts 8 bytes before the 64-byte device allocation
__global__ void straddle(long *p) { p[3] = 1; }  // straddle => out-of-bounds: write of 8 bytes runs 3 bytes over the end of the 29-byte device allocation
__global__ void one_byte(char *p, int i) { p[i] = 1; }  // one-byte => out-of-bounds: write of 1 byte just past the end of the 3-byte device allocation
__global__ void atomic(int *p, int i) { atomicAdd(p + i, 1); }  // atomic => out-of-bounds: atomic access of 4 bytes just past the end of the 64-byte device allocation
__global__ void pinned(int *p, int i) { p[i] = 1; }  // pinned => out-of-bounds: write of 4 bytes just past the end of the 64-byte pinned allocation
__global__ void managed(int *p, int i) { p[i] = 1; }  // managed => out-of-bounds: write of 4 bytes just past the end of the 64-byte managed allocation
__global__ void constant(int i) { sink = weights[i]; }  // constant => out-of-bounds: read of 4 bytes just past the end of the 32-byte constant variable `weights`
__global__ void global(int i) { totals[i] = 1; }  // global => out-of-bounds: write of 4 bytes just past the end of the 32-byte global variable `totals`
__global__ void managed_variable(int i) { tallies[i] = 1; }  // managed-variable => out-of-bounds: write of 4 bytes just past the end of the 32-byte global variable `tallies`
__global__ void null(int *p) { p[3] = 1; }  // null => out-of-bounds: write of 4 bytes through a null pointer
__global__ void wild(int *p) { sink = *p; }  // wild => out-of-bounds: read of 4 bytes through a pointer to no allocation or variable
__global__ void host_heap(int *p) { sink = *p; }  // host-heap => host-pointer: read of 4 bytes through a pointer to ordinary host memory
__global__ void host_stack(int *p) { *p = 1; }  // host-stack => host-pointer: write of 4 bytes through a pointer to ordinary host memory
__global__ void misaligned(char *p, int i) { *(double *)(p + i) = 1; }  // misaligned => misaligned: write of 8 bytes at offset 4 of the 64-byte device allocation is not aligned to 8 bytes
__global__ void freed(int *p) { sink = *p; }  // freed => use-after-free: read of 4 bytes in the 64-byte device allocation that was freed
__global__ void freed_managed(int *p) { *p = 1; }  // freed-managed => use-after-free: write of 4 bytes in the 64-byte managed allocation that was freed
__global__ void asserts(int bad) { assert(bad == 0); }  // assert => assert: assertion `bad == 0` failed
__global__ void traps(int bad) { if (bad) __trap(); }  // trap => trap: the kernel aborted with a trap instruction

// The compiler merges loads in this way. Bytes 0 to 3, 5 and 8 to 11 are used.
#define MERGED_LOAD(v, p) asm volatile(".pragma \"used_bytes_mask 0xf2f\"; ld.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(p) : "memory")
__global__ void merged(int *p, bool whole) {
  int4 v;
  p[0] = 1, p[1] = 0x200;
  if (whole) p[2] = 3;
  MERGED_LOAD(v, p);  // merged => out-of-bounds: read of 4 bytes just past the end of the 8-byte device allocation
  assert(v.x == 1 && (v.y & 0xff00) == 0x200 && (!whole || v.z == 3));
}
__global__ void merged_misaligned(int *p) {
  int4 v;
  MERGED_LOAD(v, p);  // merged-misaligned => misaligned: read of 16 bytes at offset 8 of the 64-byte device allocation
}

__global__ void shared(int i) {
  __shared__ int tile[8];
  tile[threadIdx.x] = 1;
  __syncthreads();
  sink = tile[i];  // shared => out-of-bounds: read of 4 bytes just past the end of the 32-byte shared variable `tile`
}

__global__ void dynamic_shared(int i) {
  extern __shared__ int row[];
  row[i] = 1;  // dynamic-shared => out-of-bounds: write of 4 bytes just past the end of the 32-byte dynamic shared
}

__global__ void local(int i) {
  int small[4] = {1, 2, 3, 4}, other[4] = {5, 6, 7, 8};
  sink = small[i];  // local -G => out-of-bounds: read of 4 bytes just past the end of the 16-byte local variable `small`
  sink = other[i & 3];
}

__global__ void heap(int i) {
  volatile int *p = (int *)malloc(32);  // heap => allocated
  p[i] = 1;  // heap => out-of-bounds: write of 4 bytes just past the end of the 32-byte device heap allocation
  free((int *)p);
}

__global__ void heap_freed(int bad) {
  volatile int *p = (int *)malloc(32);
  if (bad) free((int *)p);  // heap-freed => freed
  *p = 1;  // heap-freed => use-after-free: write of 4 bytes in the 32-byte device heap allocation that was freed
}

__global__ void heap_twice(int bad) {
  int *volatile p = (int *)malloc(32);
  free(p);  // heap-twice => freed
  if (bad) free(p);  // heap-twice => invalid-free: free of the 32-byte device heap allocation that was already freed
}

__global__ void wrong_free(int *p) { free(p); }  // wrong-free => invalid-free: free of the 64-byte device allocation, which is freed with cudaFree on the host

__device__ __noinline__ int fetch(const int *p, int i) {
  return p[i];  // callers => out-of-bounds: read of 4 bytes just past the end
}
__device__ __forceinline__ int twice(const int *p, int i) {
  return 2 * fetch(p, i);  // callers => fault
}
__global__ void callers(const int *p, int i) {
  sink = twice(p, i);  // callers => fault
}

__device__ __noinline__ int descend(int depth) {
  if (depth == 0) return 0;
  return descend(depth - 1) * 3 + atomicAdd(&sink, 1);  // recursion => stack-overflow: this call overflows
}
__global__ void recursion(int depth) { sink = descend(depth); }

__device__ __noinline__ int one() { return 1; }
__device__ int (*targets[2])() = {one, nullptr};
__global__ void bad_call(int i) { sink = targets[i](); }  // bad-call => invalid-call: the target of this call

__global__ void deadlock(int bad) {
  asm volatile("bar.sync %0, 64;" ::"r"(threadIdx.x / 32 * bad));  // deadlock => deadlock: every live thread
}

// Only accesses count: `end` and the pointer before the start are never used.
__global__ void wander(int *p, int n, int bad) {
  int *volatile end = p + n, *volatile from_one = p - 1, *volatile far = p + 100000;
  for (int *q = p; q != end; q++) *q = 1;
  sink = from_one[1] + end[-1] + far[-100000];
  if (bad) *end = 1;  // wander => out-of-bounds: write of 4 bytes just past the end
}

__global__ void many(const int *in, int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int mirrored = in[n - i];
  out[i] = mirrored;
}

template <class T = int> T *allocate(size_t bytes) {
  T *p;
  cudaMalloc(&p, bytes);  // past-end => allocated
  cudaMemset(p, 0, bytes);
  return p;
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  int bad = argc < 3, on_stack[32] = {}, *other;
  int *p = allocate(64);  // past-end => allocated

  if (is("past-end")) past_end<<<1, 1>>>(p, 15 + bad);
  else if (is("far-past")) far_past<<<1, 1>>>(p, bad ? 1016 : 15);
  else if (is("before")) before<<<1, 1>>>(p, -2 * bad);
  else if (is("straddle")) straddle<<<1, 1>>>(allocate<long>(bad ? 29 : 32));
  else if (is("one-byte")) one_byte<<<1, 1>>>(allocate<char>(3), 2 + bad);
  else if (is("atomic")) atomic<<<1, 1>>>(p, 15 + bad);
  else if (is("constant")) constant<<<1, 1>>>(7 + bad);
  else if (is("global")) global<<<1, 1>>>(7 + bad);
  else if (is("managed-variable")) managed_variable<<<1, 1>>>(7 + bad);
  else if (is("null")) null<<<1, 1>>>(bad ? nullptr : p);
  else if (is("wild")) wild<<<1, 1>>>(bad ? (int *)0xdeadbeefdeadbee0 : p);
  else if (is("host-heap")) host_heap<<<1, 1>>>(bad ? new int(1) : p);
  else if (is("host-stack")) host_stack<<<1, 1>>>(bad ? on_stack : p);
  else if (is("misaligned")) misaligned<<<1, 1>>>((char *)p, bad ? 4 : 8);
  else if (is("merged")) merged<<<1, 1>>>(allocate(bad ? 8 : 12), !bad);
  else if (is("merged-misaligned")) merged_misaligned<<<1, 1>>>(p + (bad ? 2 : 4));
  else if (is("assert")) asserts<<<1, 1>>>(bad);
  else if (is("trap")) traps<<<1, 1>>>(bad);
  else if (is("shared")) shared<<<1, 8>>>(7 + bad);
  else if (is("dynamic-shared")) dynamic_shared<<<1, 1, 32>>>(7 + bad);
  else if (is("local")) local<<<1, 1>>>(3 + bad);
  else if (is("heap")) heap<<<1, 1>>>(7 + bad);
  else if (is("heap-freed")) heap_freed<<<1, 1>>>(bad);
  else if (is("heap-twice")) heap_twice<<<1, 1>>>(bad);
  else if (is("wrong-free")) wrong_free<<<1, 1>>>(bad ? p : nullptr);
  else if (is("callers")) callers<<<1, 1>>>(p, 15 + bad);
  else if (is("recursion")) recursion<<<1, 1>>>(bad ? 1 << 30 : 5);
  else if (is("bad-call")) bad_call<<<1, 1>>>(bad);
  else if (is("deadlock")) deadlock<<<1, 64>>>(bad);
  else if (is("wander")) wander<<<1, 1>>>(p, 16, bad);
  else if (is("pinned")) {
    cudaMallocHost(&other, 64);  // pinned => allocated
    pinned<<<1, 1>>>(other, 15 + bad);
  } else if (is("managed")) {
    cudaMallocManaged(&other, 64);  // managed => allocated
    managed<<<1, 1>>>(other, 15 + bad);
  } else if (is("freed")) {
    if (bad) cudaFree(p);  // freed => freed
    freed<<<1, 1>>>(p);
  } else if (is("freed-managed")) {
    cudaMallocManaged(&other, 64);
    if (bad) cudaFree(other);  // freed-managed => freed
    freed_managed<<<1, 1>>>(other);
  } else if (is("double-free")) {
    cudaFree(p);  // double-free => freed
    cudaFree(bad ? p : nullptr);  // double-free => invalid-free: cudaFree of the 64-byte device allocation that was already freed
  } else if (is("interior-free")) {
    cudaFree(p + bad);  // interior-free => invalid-free: cudaFree of a pointer to offset 4 of the 64-byte device allocation, not its start
  } else if (is("host-free")) {
    cudaFree(bad ? on_stack : p);  // host-free => invalid-free: cudaFree of a pointer to ordinary host memory
  } else if (is("long-copy")) {
    cudaMemcpy(p, on_stack, 64 + 4 * bad, cudaMemcpyHostToDevice);  // long-copy => out-of-bounds: cudaMemcpy: write of 68 bytes runs 4 bytes over the end of the 64-byte device allocation
  } else if (is("long-fill")) {
    cudaMemset(p + 8, 0, 32 + bad);  // long-fill => out-of-bounds: cudaMemset: write of 33 bytes runs 1 byte over the end of the 64-byte device allocation
  } else if (is("stale-copy")) {
    if (bad) cudaFree(p);
    cudaMemcpy(on_stack, p, 64, cudaMemcpyDeviceToHost);  // stale-copy => use-after-free: cudaMemcpy: read of 64 bytes in the 64-byte device allocation that was freed
  } else if (is("many")) {
    int *in = allocate(4 * 1000), *out = allocate(4 * 1000);
    for (int launch = 0; launch < 3; launch++) many<<<64, 128>>>(in, out, 4999);
  } else {
    return 2;
  }
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
