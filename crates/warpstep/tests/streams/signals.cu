// Launches that wait for each other's flags (PTX ISA, "Release and Acquire Patterns"). It is built for sm_90.
// A second argument mends each scenario. `// @NAME` names a line for signals.rs. The labels are model-labelled.
#include <cooperative_groups.h>

#include <cuda/atomic>
#include <thread>

#include "../host_races/setting.cuh"

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
#define ME (blockIdx.x * blockDim.x + threadIdx.x)

__device__ void release(int *flag, int value = 1) {
  __syncthreads();
  if (threadIdx.x == 0) Flag(*flag).store(value, cuda::memory_order_release);
}
__device__ void acquire(int *flag, int value = 1, bool has_barrier = true) {
  if (threadIdx.x == 0) while (Flag(*flag).load(cuda::memory_order_acquire) < value) {}
  if (has_barrier) __syncthreads();
}

// Each block has a tile of the data, and a flag for it.
__global__ void produce(int *data, int *flags, bool goes_on = false) {
  data[ME] = ME + 1;  // @produce
  release(flags + blockIdx.x);
  if (goes_on) data[ME] = -1;  // @go_on
}
__global__ void consume(int *out, int *data, int *flags, int shift = 0, bool has_barrier = true) {
  acquire(flags + blockIdx.x, 1, has_barrier);
  out[ME] = data[(ME + shift) % (gridDim.x * N)];  // @consume
}
__global__ void peek(int *out, int *data, int *flag, bool is_early) {
  if (is_early) out[N + ME] = data[ME];  // @peek
  acquire(flag);
  out[ME] = data[ME];
}
__global__ void raise(int *flag) { release(flag); }

struct Two {
  int *data = on_device(4 * N), *out = on_device(4 * N), *flags = on_device();
  cudaStream_t a = new_stream(), b = new_stream();
  ~Two() { OK(cudaDeviceSynchronize()); }
};
// The waiting launch comes second, and then first.
#define BOTH_WAYS(name, sender, ...) \
  SCENARIO(name) { Two t; sender; __VA_ARGS__; } \
  SCENARIO(name##_awaited) { Two t; __VA_ARGS__; sender; }

BOTH_WAYS(after_release, (produce<<<1, N, 0, t.a>>>(t.data, t.flags, !FIXED)),
  consume<<<1, N, 0, t.b>>>(t.out, t.data, t.flags))
BOTH_WAYS(before_acquire, (produce<<<1, N, 0, t.a>>>(t.data, t.flags)),
  peek<<<1, N, 0, t.b>>>(t.out, t.data, t.flags, !FIXED))
BOTH_WAYS(no_barrier, (produce<<<1, N, 0, t.a>>>(t.data, t.flags)),
  consume<<<1, N, 0, t.b>>>(t.out, t.data, t.flags, 0, FIXED))
BOTH_WAYS(other_tile, (produce<<<4, N, 0, t.a>>>(t.data, t.flags)),
  consume<<<4, N, 0, t.b>>>(t.out, t.data, t.flags, FIXED ? 0 : 1))
BOTH_WAYS(flag_by_kernel, (put<<<1, N, 0, t.a>>>(t.data), raise<<<1, 1, 0, t.a>>>(t.flags)),
  peek<<<1, N, 0, t.b>>>(t.out, t.data, t.flags, !FIXED))
BOTH_WAYS(flag_by_fill, (put<<<1, N, 0, t.a>>>(t.data), cudaMemsetAsync(t.flags, 1, 4, t.a)),
  peek<<<1, N, 0, t.b>>>(t.out, t.data, t.flags, !FIXED))

// One block can't vouch for the others, unless it is the last to have counted itself.
__global__ void produce_all(int *data, int *flags, bool counts) {
  data[ME] = ME + 1;  // @produce_all
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && (counts ? atomicAdd(flags + 1, 1) : blockIdx.x) == gridDim.x - 1) {
    __threadfence();
    *(volatile int *)flags = 1;
  }
}
BOTH_WAYS(last_block, (produce_all<<<4, N, 0, t.a>>>(t.data, t.flags, FIXED)),
  consume<<<1, N, 0, t.b>>>(t.out, t.data, t.flags))

// Two ranks sum each other's inputs, and go on to refill their own.
__global__ void exchange(int *out, int *theirs, int *own_flag, int *their_flag, int round, bool has_end) {
  release(own_flag, 2 * round + 1), acquire(their_flag, 2 * round + 1);
  out[ME] = theirs[ME];  // @exchange
  if (has_end) release(own_flag, 2 * round + 2), acquire(their_flag, 2 * round + 2);
}
__global__ void refill(int *own, int value) { own[ME] = value; }  // @refill
SCENARIO(no_end_barrier) {
  Two t;
  for (int round = 0; round < 3; round++) {
    for (int rank : {0, 1}) {
      cudaStream_t in = rank ? t.b : t.a;
      exchange<<<1, N, 0, in>>>(t.out + rank * N, t.data + !rank * N, t.flags + rank, t.flags + !rank, round, FIXED);
      refill<<<1, N, 0, in>>>(t.data + rank * N, round + 1);
    }
  }
}

// One slot, which the consumer may hand back before it has read it.
__global__ void send(int *slot, int *flags) {
  for (int round = 1; round <= 3; round++) {
    slot[ME] = round;  // @send
    release(flags, round), acquire(flags + 1, round);
  }
}
__global__ void receive(int *out, int *slot, int *flags, bool is_hasty) {
  for (int round = 1; round <= 3; round++) {
    acquire(flags, round);
    if (is_hasty) release(flags + 1, round);
    out[round * N + ME] = slot[ME];  // @receive
    if (!is_hasty) release(flags + 1, round);
  }
}
BOTH_WAYS(slot, (send<<<1, N, 0, t.a>>>(t.data, t.flags)), receive<<<1, N, 0, t.b>>>(t.out, t.data, t.flags, !FIXED))

__global__ void store_bulk(int *data, int *flag, bool waits) {
  __shared__ alignas(16) int tile[N];
  tile[ME] = ME + 1;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (ME != 0) return;
  unsigned from = __cvta_generic_to_shared(tile);
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" ::"l"(data), "r"(from) : "memory");  // @bulk
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
  if (waits) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  Flag(*flag).store(1, cuda::memory_order_release);
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}
BOTH_WAYS(copy_in_flight, (store_bulk<<<1, N, 0, t.a>>>(t.data, t.flags, FIXED)),
  consume<<<1, N, 0, t.b>>>(t.out, t.data, t.flags))

__global__ void load_and_trigger(int *out, int *data, bool waits) {
  __shared__ int tile[N];
  unsigned to = __cvta_generic_to_shared(tile + ME);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(data + ME) : "memory");  // @load
  if (waits) asm volatile("cp.async.wait_all;" ::: "memory");
  cudaTriggerProgrammaticLaunchCompletion();
  asm volatile("cp.async.wait_all;" ::: "memory");
  out[ME] = tile[ME];
}
SCENARIO(copy_past_trigger) {
  Two t;
  load_and_trigger<<<1, N, 0, t.a>>>(t.out, t.data, FIXED);
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{1, N, 0, t.a, &attribute, 1};
  OK(cudaLaunchKernelEx(&config, refill, t.data, 1));
}

// The rest have no bug.

// One thread waits for the whole grid, and tells the others by another way.
enum Relay { SHARED_FLAG, GLOBAL_FLAG, GRID_BARRIER, CLUSTER_BARRIER, SHUFFLE, NAMED_BARRIER };
template <Relay relay> __global__ void consume_relayed(int *out, int *data, int *flags) {
  __shared__ int told;
  cuda::atomic_ref<int, cuda::thread_scope_block> in_block(told);
  told = 0;
  __syncthreads();
  bool waits = relay == SHUFFLE ? threadIdx.x % 32 == 0 : relay == SHARED_FLAG || relay == NAMED_BARRIER ? threadIdx.x == 0 : ME == 0;
  if (waits) while (!Flag(*flags).load(cuda::memory_order_acquire)) {}
  if (relay == SHARED_FLAG && waits) in_block.store(1, cuda::memory_order_release);
  if (relay == SHARED_FLAG) while (!in_block.load(cuda::memory_order_acquire)) {}
  if (relay == GLOBAL_FLAG && waits) Flag(flags[1]).store(1, cuda::memory_order_release);
  if (relay == GLOBAL_FLAG) acquire(flags + 1);
  if (relay == GRID_BARRIER) cooperative_groups::this_grid().sync();
  if (relay == CLUSTER_BARRIER) cooperative_groups::this_cluster().sync();
  if (relay == SHUFFLE) __syncwarp();
  if (relay == NAMED_BARRIER) asm volatile("bar.sync 1, 64;" ::: "memory");
  out[ME] = data[threadIdx.x];
}
SCENARIO(relays) {
  auto kernels = {consume_relayed<SHARED_FLAG>, consume_relayed<GLOBAL_FLAG>, consume_relayed<GRID_BARRIER>,
                  consume_relayed<CLUSTER_BARRIER>, consume_relayed<SHUFFLE>, consume_relayed<NAMED_BARRIER>};
  for (auto kernel : kernels) {
    for (bool waits : {false, true}) {
      Two t;
      cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative};
      attribute.val.cooperative = 1;
      if (kernel == consume_relayed<CLUSTER_BARRIER>) attribute = {cudaLaunchAttributeClusterDimension}, attribute.val.clusterDim = {2, 1, 1};
      cudaLaunchConfig_t config{2, N, 0, t.b, &attribute, 1};
      if (!waits) produce<<<1, N, 0, t.a>>>(t.data, t.flags);
      OK(cudaLaunchKernelEx(&config, kernel, t.out, t.data, t.flags));
      if (waits) produce<<<1, N, 0, t.a>>>(t.data, t.flags);
    }
  }
}

// A token goes round three launches, each of which adds to the data, in every order of launching.
__global__ void pass_token(int *data, int *flags, int rank) {
  for (int round = 0; round < 2; round++) {
    acquire(flags + rank, round + (rank != 0));
    data[ME] += 1;
    release(flags + (rank + 1) % 3, round + 1);
  }
}
SCENARIO(ring) {
  for (int order : {012, 021, 0102, 0120, 0201, 0210}) {
    Two t;
    cudaStream_t streams[] = {t.a, t.b, new_stream()};
    for (int shift : {6, 3, 0}) pass_token<<<1, N, 0, streams[order >> shift & 7]>>>(t.data, t.flags, order >> shift & 7);
    get<<<1, N, 0, streams[2]>>>(t.out, t.data);
  }
}

__global__ void add_under_lock(int *sums, int *lock) {
  if (threadIdx.x == 0) while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  __syncthreads();
  sums[threadIdx.x] += 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicExch(lock, 0);
}
SCENARIO(lock) {
  Two t;
  for (cudaStream_t in : {t.a, t.b, t.a, new_stream(), t.b}) add_under_lock<<<3, N, 0, in>>>(t.data, t.flags);
}

// The barriers around an exchange that only reads need no fences.
__device__ void meet(volatile int *own, volatile int *theirs, int count) {
  __syncthreads();
  if (threadIdx.x == 0) {
    *own = count;
    while (*theirs < count) {}
  }
  __syncthreads();
}
__global__ void exchange_unfenced(int *out, int *theirs, int *own_flag, int *their_flag, int round) {
  meet(own_flag, their_flag, 2 * round + 1);
  out[ME] = theirs[ME];
  meet(own_flag, their_flag, 2 * round + 2);
}
SCENARIO(unfenced) {
  Two t;
  cudaStream_t in[] = {t.a, t.b};
  for (int round = 0; round < 4; round++) {
    for (int rank : {0, 1}) exchange_unfenced<<<1, N, 0, in[rank]>>>(t.out + rank * N, t.data + !rank * N, t.flags + rank, t.flags + !rank, round);
    if (round % 2) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    for (int rank : {0, 1}) refill<<<1, N, 0, in[rank]>>>(t.data + rank * N, round + 1);
  }
}

// They take turns for long enough to be looked at for a deadlock.
__global__ void rally(int *own, int *theirs, int lead) {
  for (int round = 1; round <= 300; round++) acquire(theirs, round - lead), release(own, round);
}
SCENARIO(rally) {
  Two t;
  rally<<<1, N, 0, t.a>>>(t.flags, t.flags + 1, 0);
  rally<<<1, N, 0, t.b>>>(t.flags + 1, t.flags, 1);
}

// The host hears of one launch, and tells the other.
SCENARIO(through_host) {
  Two t;
  volatile int *flags = pinned();
  consume<<<1, N, 0, t.b>>>(t.out, t.data, (int *)flags + 1);
  produce<<<1, N, 0, t.a>>>(t.data, (int *)flags);
  while (!flags[0]) {}
  flags[1] = 1;
}
