// Special registers, block barriers, and warps whose lanes have parted or exited.
#pragma once
#include "expect.h"

#define SPECIAL(name)                                      \
  ({                                                       \
    unsigned value;                                        \
    asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); \
    value;                                                 \
  })
#define WIDE_SPECIAL(name)                                 \
  ({                                                       \
    u64 value;                                             \
    asm volatile("mov.u64 %0, %%" name ";" : "=l"(value)); \
    value;                                                 \
  })

struct Specials {
  unsigned position[12], lane, masks[5], warp_size, dynamic_shared, total_shared, warp, warps, processor, processors;
  u64 grid, clocks[2], timers[2];
};

__global__ void read_specials(Specials *all) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  all[block * blockDim.x * blockDim.y * blockDim.z + thread] = {
      {SPECIAL("tid.x"), SPECIAL("tid.y"), SPECIAL("tid.z"), SPECIAL("ctaid.x"), SPECIAL("ctaid.y"), SPECIAL("ctaid.z"),
       SPECIAL("ntid.x"), SPECIAL("ntid.y"), SPECIAL("ntid.z"), SPECIAL("nctaid.x"), SPECIAL("nctaid.y"),
       SPECIAL("nctaid.z")},
      SPECIAL("laneid"),
      {SPECIAL("lanemask_eq"), SPECIAL("lanemask_lt"), SPECIAL("lanemask_le"), SPECIAL("lanemask_ge"),
       SPECIAL("lanemask_gt")},
      unsigned(warpSize),
      SPECIAL("dynamic_smem_size"),
      SPECIAL("total_smem_size"),
      SPECIAL("warpid"),
      SPECIAL("nwarpid"),
      SPECIAL("smid"),
      SPECIAL("nsmid"),
      WIDE_SPECIAL("gridid"),
      {WIDE_SPECIAL("clock64"), WIDE_SPECIAL("clock64")},
      {WIDE_SPECIAL("globaltimer"), WIDE_SPECIAL("globaltimer")}};
}

// This ends only if the clocks advance.
__global__ void wait_for_clocks() {
  for (u64 start = clock64(); clock64() - start < 1000;) {
  }
  for (unsigned start = SPECIAL("clock"); SPECIAL("clock") - start < 1000;) {
  }
  for (u64 start = WIDE_SPECIAL("globaltimer"); WIDE_SPECIAL("globaltimer") - start < 1000;) {
  }
}

inline void special_registers() {
  u64 last_grid = ~0ull;
  for (dim3 block : {dim3(5, 3, 7), dim3(32, 2, 1), dim3(16, 4, 2), dim3(48, 2, 1), dim3(1, 1, 33), dim3(1024, 1, 1)}) {
    const unsigned threads = block.x * block.y * block.z;
    Specials *all = zeroed<Specials>(12 * threads);
    read_specials<<<dim3(2, 3, 2), block, 200>>>(all);
    finish_launch();
    for (unsigned i = 0; i < 12 * threads; i++) {
      const Specials &got = all[i];
      unsigned t = i % threads, b = i / threads, own = 1u << t % 32;
      unsigned position[] = {t % block.x,
                             t / block.x % block.y,
                             t / block.x / block.y,
                             b % 2,
                             b / 2 % 3,
                             b / 6,
                             block.x,
                             block.y,
                             block.z,
                             2,
                             3,
                             2};
      unsigned masks[] = {own, own - 1, own | (own - 1), ~(own - 1), ~(own | (own - 1))};
      for (int k = 0; k < 12; k++) EXPECT_AT(i, got.position[k], position[k]);
      for (int k = 0; k < 5; k++) EXPECT_AT(i, got.masks[k], masks[k]);
      EXPECT_AT(i, got.lane, t % 32);
      EXPECT_AT(i, got.warp_size, 32);
      EXPECT_AT(i, got.dynamic_shared, 200);
      EXPECT_AT(i, got.total_shared >= 200, true);
      EXPECT_AT(i, got.warp < got.warps && got.processor < got.processors, true);
      EXPECT_AT(i, got.grid == all[0].grid && got.grid != last_grid, true);
      EXPECT_AT(i, got.clocks[0] <= got.clocks[1] && got.timers[0] <= got.timers[1], true);
    }
    last_grid = all[0].grid;
  }
  wait_for_clocks<<<2, 40>>>();
  finish_launch();
}

__device__ u64 rotate_through_shared(unsigned id) {
  __shared__ unsigned ring[77];
  for (int i = 0; i < 5; i++) {
    ring[threadIdx.x] = id;
    __syncthreads();
    id = ring[(threadIdx.x + 33) % 77];
    __syncthreads();
  }
  return id;
}

__device__ u64 barrier_reductions(unsigned) {
  unsigned t = threadIdx.x, negated;
  asm volatile("{ .reg .pred p; setp.lt.u32 p, %1, 7; barrier.cta.red.popc.aligned.u32 %0, 3, !p; }"
               : "=r"(negated)
               : "r"(t));
  u64 counts = __syncthreads_count(t % 3 == 0) * 100 + negated;
  unsigned votes = !!__syncthreads_and(t < 77);
  votes = votes * 2 + !!__syncthreads_and(t != 76);
  votes = votes * 2 + !!__syncthreads_or(t == 40);
  votes = votes * 2 + !!__syncthreads_or(t > 76);
  return counts * 16 + votes;
}

// Threads that have exited hold up neither a barrier nor a warp.
__device__ u64 after_exits(unsigned id) {
  __shared__ unsigned values[77];
  values[threadIdx.x] = id;
  if (threadIdx.x % 4 == 3 || threadIdx.x >= 64) asm volatile("exit;");
  __syncthreads();
  return u64(__ballot_sync(~0u, true)) << 32 | values[threadIdx.x / 4 * 4 ^ 32];
}

// Without .aligned, a warp's lanes may reach one barrier by different instructions.
__device__ u64 barrier_in_branches(unsigned id) {
  __shared__ unsigned values[77];
  if (id % 3) {
    values[threadIdx.x] = id;
    asm volatile("barrier.sync 2;" ::: "memory");
    return values[76 - threadIdx.x];
  }
  values[threadIdx.x] = id;
  asm volatile("barrier.cta.sync 2;" ::: "memory");
  return values[76 - threadIdx.x] + 1000;
}

__device__ u64 warp_sync_in_branches(unsigned id) {
  __shared__ volatile unsigned values[77];
  unsigned t = threadIdx.x, pair = 3u << (t % 32 & ~1u);
  if (t == 76) return 0;
  if (t % 2) {
    for (unsigned i = 0; i <= id; i++) values[t] = i;
    __syncwarp(pair);
    return values[t - 1];
  }
  values[t] = id;
  __syncwarp(pair);
  return values[t + 1];
}

// Which lanes run together is open, but they are on this path, and they include this one.
__device__ u64 active_lanes(unsigned) {
  unsigned own = 1u << threadIdx.x % 32, whole = __activemask(), guarded = 0;
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %1, 0; @p activemask.b32 %0; }" : "+r"(guarded) : "r"(threadIdx.x % 2));
  bool is_even = threadIdx.x % 2 == 0;
  return u64(whole) << 32 | ((guarded & own) != 0) << 1 | (is_even ? (guarded & 0xaaaaaaaa) != 0 : guarded != 0);
}

// Warps 0 and 1 are a producer and a consumer on barriers 1 and 2, warps 2 and 3 on 3 and 4.
__global__ void pipelines(u64 *out) {
  __shared__ unsigned slots[2][32];
  unsigned lane = threadIdx.x % 32, pair = threadIdx.x / 64, filled = 1 + 2 * pair, emptied = filled + 1, count;
  u64 total = 0;
  for (unsigned i = 0; i < 10; i++) {
    if (threadIdx.x / 32 % 2 == 0) {
      slots[pair][lane] = scramble(i * 64 + pair * 32 + lane);
      asm volatile("bar.arrive %0, 64; bar.sync %1, 64;" ::"r"(filled), "r"(emptied) : "memory");
    } else {
      asm volatile("barrier.sync %0, %1;" ::"r"(filled), "r"(blockDim.x / 2) : "memory");
      total = total * 3 + slots[pair][31 - lane];
      asm volatile("barrier.arrive %0, 64;" ::"r"(emptied) : "memory");
    }
  }
  asm volatile("{ .reg .pred p; setp.le.u32 p, %1, %2; barrier.red.popc.u32 %0, %3, 64, p; }"
               : "=r"(count)
               : "r"(lane), "r"(pair), "r"(14 + pair));
  out[global_id()] = total + count;
}

inline void barriers() {
  GIVES(rotate_through_shared, id / 77 * 77 + (id + 5 * 33) % 77);
  GIVES(barrier_reductions, (26 * 100 + 70) * 16 + 0b1010);
  GIVES(after_exits,
        id % 77 % 4 == 3 || id % 77 >= 64 ? 0 : 0x77777777ull << 32 | (id / 77 * 77 + (id % 77 / 4 * 4 ^ 32)));
  GIVES(barrier_in_branches, id / 77 * 77 + 76 - id % 77 + (id % 3 ? 0 : 1000));
  GIVES(warp_sync_in_branches, id % 77 == 76 ? 0 : id / 77 * 77 + (id % 77 ^ 1));
  GIVES(active_lanes, (id % 77 < 64 ? 0xffffffffull : 0x1fffull) << 32 | (id % 77 % 2 ? 0 : 2));

  u64 *out = zeroed<u64>(256);
  pipelines<<<2, 128>>>(out);
  finish_launch();
  for (unsigned id = 0; id < 256; id++) {
    unsigned pair = id % 128 / 64;
    u64 total = 0;
    for (unsigned i = 0; i < 10 && id / 32 % 2; i++) total = total * 3 + scramble(i * 64 + pair * 32 + 31 - id % 32);
    EXPECT_AT(id, out[id], total + 2 * (pair + 1));
  }
}
