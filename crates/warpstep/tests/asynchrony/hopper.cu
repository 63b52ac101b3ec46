// Clusters and bulk copies.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/ptx>

#include "scenario.h"

namespace cg = cooperative_groups;
#pragma nv_diag_suppress static_var_with_dynamic_init
#define PAIRS __cluster_dims__(2, 1, 1)
#define QUADS __cluster_dims__(4, 1, 1)

__device__ inline void sync() { cg::this_cluster().sync(); }
template <class V> __device__ inline V *in_block(V *own, int rank) { return cg::this_cluster().map_shared_rank(own, rank); }
__device__ inline unsigned at(const void *own, int rank) {
  unsigned mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(at(own)), "r"(rank));
  return mapped;
}
__device__ inline void expect_bytes(uint64_t *barrier, int bytes) {
  PTX("mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [%0], %1", "r"(at(barrier)), "r"(bytes));
}
__device__ inline void load(void *to, const void *from, int bytes, uint64_t *barrier) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]",
      "r"(at(to)), "l"(from), "r"(bytes), "r"(at(barrier)));
}
__device__ inline void store(void *to, const void *from, int bytes) {
  PTX("fence.proxy.async.shared::cta");
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2", "l"(to), "r"(at(from)), "r"(bytes));
  PTX("cp.async.bulk.commit_group");
}
__device__ inline bool elected() {
  int yes;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(yes));
  return yes;
}

SCENARIO(block_barrier_only, QUADS) {
  __shared__ int tile[THREADS];
  sync();
  tile[T] = B * 100 + T;  // block_barrier_only: race
  if (bad) __syncthreads(); else sync();
  // The lanes of a warp read from all four blocks at once.
  expect(*in_block(&tile[63 - T], T % 4) == T % 4 * 100 + 63 - T);  // block_barrier_only: race of its cluster
  sync();
}
SCENARIO(written_while_read, PAIRS) {
  __shared__ int tile[THREADS];
  tile[T] = T;
  sync();
  if (B % 2 == 0) expect(tile[63 - T] == 63 - T);  // written_while_read: race
  if (bad) __syncthreads(); else sync();
  if (B % 2 == 1) *in_block(&tile[T], 0) = -1;  // written_while_read: race
  sync();
  expect(tile[T] == (B % 2 ? T : -1));
}
SCENARIO(peer_has_exited, PAIRS) {
  __shared__ int value;
  value = 7;
  sync();
  if (B % 2 == 0) expect(*in_block(&value, 1) == 7);  // peer_has_exited: use-after-free may have exited
  if (!bad) sync();
}
SCENARIO(peer_is_gone, PAIRS) {
  __shared__ int value;
  value = 7;
  sync();
  if (B % 2 == 1) expect(*in_block(&value, 0) == 7);  // peer_is_gone: use-after-free has exited
  if (!bad) sync();
}
SCENARIO(peer_not_started, PAIRS) {
  __shared__ int tile[THREADS];
  if (!bad) sync();
  *in_block(&tile[T], B % 2 ^ 1) = B;  // peer_not_started: race may not have started
  sync();
  expect(tile[T] == (B ^ 1));
}
SCENARIO(peer_overrun, PAIRS) {
  __shared__ int tile[THREADS];
  tile[T] = T;
  sync();
  expect(in_block(tile, B % 2 ^ 1)[T + bad] == T);  // peer_overrun: out-of-bounds just past the end
  sync();
}
SCENARIO(peer_unset, PAIRS) {
  __shared__ int tile[THREADS];
  if (B % 2 == 0 || !bad) tile[T] = T;
  sync();
  if (*in_block(&tile[T], 1) == T) expect(true);  // peer_unset: uninitialized
  sync();
}
SCENARIO(no_such_rank, PAIRS) {
  __shared__ int value;
  value = 7;
  sync();
  int *peer = in_block(&value, 1 + bad);
  expect(*peer == 7);  // no_such_rank: invalid-operand rank 2
  expect(cg::this_cluster().query_shared_rank(peer) == 1 && __isClusterShared(peer) && !__isClusterShared(in));
  expect(__isShared(peer) == (B % 2 == 1));
  sync();
}
SCENARIO(histogram, QUADS) {
  __shared__ int bins[2];
  if (T < 2) bins[T] = 0;
  sync();
  int *bin = in_block(&bins[T % 2], T / 2 % 4);
  if (bad) PTX("red.relaxed.cta.add.u32 [%0], %1", "l"(bin), "r"(B)); else atomicAdd(bin, B);  // histogram: race
  sync();
  expect(bins[T % 2] == 8 * (0 + 1 + 2 + 3));
}
SCENARIO(cluster_scope, PAIRS) {
  int *counter = &in[bad ? 0 : B / 2];
  PTX("red.relaxed.cluster.add.u32 [%0], 1", "l"(counter));  // cluster_scope: race
  sync();
  if (!bad) expect(*counter == B / 2 + 1 + 2 * THREADS);
}
SCENARIO(relaxed_arrival, PAIRS) {
  out[B * THREADS + T] = B;  // relaxed_arrival: race
  if (bad) PTX("barrier.cluster.arrive.relaxed"); else PTX("barrier.cluster.arrive");
  PTX("barrier.cluster.wait");
  expect(out[(B ^ 1) * THREADS + T] == (B ^ 1));  // relaxed_arrival: race
}
SCENARIO(exits_count_as_arrivals, PAIRS) {
  out[B * THREADS + T] = T;
  if (T >= 40 || B == 3) return;
  sync();
  expect(out[(B ^ 1) * THREADS + 63 - T] == 63 - T);
}
SCENARIO(cluster_never_meets, PAIRS) {
  if (T < 32 || !bad) sync(); else __syncthreads();  // cluster_never_meets: deadlock cluster's barrier
  expect(true);
}
SCENARIO(clusters_in_order, PAIRS) {
  sync();
  if (T == 0) printf("%d:%d ", B, atomicAdd(in, 1));
  sync();
  expect(true);
}

SCENARIO(bulk_unawaited) {
  __shared__ alignas(16) int tile[256];
  __shared__ uint64_t full;
  if (T == 0) init(&full, 1), expect_bytes(&full, sizeof tile), load(tile, in + 8, sizeof tile, &full);  // bulk_unawaited: race
  __syncthreads();
  if (!bad) wait(&full, 0);
  expect(tile[T * 4] == T * 4 + 9);  // bulk_unawaited: race mbarrier phase
}
SCENARIO(expects_too_few) {
  __shared__ alignas(16) int tile[2][THREADS];
  __shared__ uint64_t full;
  if (T == 0) {
    init(&full, 1), expect_bytes(&full, bad ? 256 : 512), load(tile[0], in, 256, &full);
    load(tile[1], in + THREADS, 256, &full);  // expects_too_few: race
  }
  __syncthreads();
  wait(&full, 0);
  expect(tile[0][T] + THREADS == tile[1][T]);  // expects_too_few: race
}
SCENARIO(expects_too_many) {
  __shared__ alignas(16) int tile[THREADS];
  __shared__ uint64_t full;
  if (T == 0) init(&full, 1), load(tile, in, 256, &full), expect_bytes(&full, bad ? 272 : 256);
  __syncthreads();
  wait(&full, 0);  // expects_too_many: deadlock expects 16 bytes
  expect(tile[T] == T + 1);
}
SCENARIO(arrives_too_often) {
  __shared__ uint64_t full;
  if (T > 0) return;
  init(&full, 1), expect_bytes(&full, 16);
  if (bad) arrive(&full);  // arrives_too_often: invalid-operand lacks only 0
  PTX("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%0], 16", "r"(at(&full)));
  wait(&full, 0), expect(true);
}
#define ONE_COPY(name, to, from, bytes) SCENARIO(name) { \
  __shared__ alignas(16) int tile[THREADS]; \
  __shared__ uint64_t full; \
  if (T == 0) init(&full, 1), expect_bytes(&full, bytes), load(to, from, bytes, &full), wait(&full, 0), expect(tile[1] > 1); \
}
ONE_COPY(bulk_overruns_tile, tile + 4 * bad, in, 256);  // bulk_overruns_tile: out-of-bounds write of 256 bytes
ONE_COPY(bulk_overruns_source, tile, in + COUNT - 64 + 4 * bad, 256);  // bulk_overruns_source: out-of-bounds read of 256 bytes
ONE_COPY(bulk_misaligned, tile, in + bad, 256);  // bulk_misaligned: misaligned 16 bytes
ONE_COPY(bulk_odd_size, tile, in, bad ? 200 : 256);  // bulk_odd_size: invalid-operand not 200

SCENARIO(source_reused) {
  __shared__ alignas(16) int tile[THREADS];
  for (int step = 0; step < 2; step++) {
    tile[T] = step * 100 + T;  // source_reused: race bulk copy from there
    __syncthreads();
    if (T == 0) store(out + (B * 2 + step) * THREADS, tile, sizeof tile);  // source_reused: race
    if (!bad) PTX("cp.async.bulk.wait_group.read 0");
    __syncthreads();
  }
  PTX("cp.async.bulk.wait_group 0");
  __syncthreads();
  expect(out[B * 2 * THREADS + T] == T && out[(B * 2 + 1) * THREADS + T] == 100 + T);
}
SCENARIO(only_reads_awaited) {
  __shared__ alignas(16) int tile[4];
  if (T > 0) return;
  tile[0] = tile[1] = tile[2] = tile[3] = 5;
  store(out + B * 4, tile, 16);  // only_reads_awaited: race
  if (bad) PTX("cp.async.bulk.wait_group.read 0"); else PTX("cp.async.bulk.wait_group 0");
  expect(out[B * 4] == 5);  // only_reads_awaited: race bulk copy to there
}
SCENARIO(bulk_reduction, QUADS) {
  __shared__ alignas(16) int tile[THREADS];
  __shared__ alignas(16) unsigned short halves[8];
  // 1.0 and -2.0 by turns, against zeros and tiny numbers.
  tile[T] = T;
  if (T < 8) halves[T] = T % 2 ? 0xc000 : 0x3c00;
  PTX("fence.proxy.async");
  __syncthreads();
  if (T == 0) {
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 256", "l"(in), "r"(at(tile)));  // bulk_reduction: race
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.max.f16 [%0], [%1], 16", "l"(in + 64), "r"(at(halves)));
    PTX("cp.async.bulk.commit_group");
    if (!bad) PTX("cp.async.bulk.wait_group 0");
  }
  sync();
  expect(in[T] == T + 1 + BLOCKS * T && in[64 + T % 4] == 0x3c00);  // bulk_reduction: race
}
SCENARIO(library_copy) {
  __shared__ alignas(16) int tile[256];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (T == 0) init(&barrier, THREADS);
  __syncthreads();
  cuda::memcpy_async(cg::this_thread_block(), tile, in, cuda::aligned_size_t<16>(sizeof tile), barrier);  // library_copy: race
  if (bad) __syncthreads(); else barrier.arrive_and_wait();
  expect(tile[255 - T] == 256 - T);  // library_copy: race
}

// Each block loads half of every tile for both, as a matrix product does. A stage is free once both have read it.
SCENARIO(multicast_ring, PAIRS) {
  __shared__ alignas(16) int ring[2][THREADS];
  __shared__ uint64_t full[2], empty[2];
  int rank = B % 2;
  if (T == 0)
    for (int slot = 0; slot < 2; slot++) init(&full[slot], 1), init(&empty[slot], bad ? 1 : 2);
  PTX("fence.mbarrier_init.release.cluster");
  PTX("barrier.cluster.arrive.relaxed.aligned");
  PTX("barrier.cluster.wait.aligned");
  bool leads = elected();
  for (int step = 0; step < 10; step++) {
    int slot = step % 2, parity = step / 2 % 2, *half = &ring[slot][rank * 32];
    if (T >= 32 && leads) {
      wait(&empty[slot], parity ^ 1);
      if (step >= (bad ? 3 : 8)) break;
      expect_bytes(&full[slot], 256);
      PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 128, [%2], %3",  // multicast_ring: race
          "r"(at(half)), "l"(in + step * THREADS + rank * 32), "r"(at(&full[slot])), "h"(short(3)));
    } else if (T < 32 && step < (bad ? 2 : 8)) {
      wait(&full[slot], parity);
      expect(ring[slot][T] + ring[slot][63 - T] == 2 * step * THREADS + 65);  // multicast_ring: race
      __syncwarp();
      if (T < 2 && (!bad || T == rank)) PTX("mbarrier.arrive.shared::cluster.b64 _, [%0]", "r"(at(&empty[slot], T)));
    }
  }
  __syncwarp();
  sync();
}
SCENARIO(sent_to_peer, PAIRS) {
  __shared__ alignas(16) int own[THREADS], copied[THREADS], stored[THREADS][2], sum;
  __shared__ uint64_t full;
  if (T == 0) init(&full, 1), sum = 0;
  own[T] = B * 100 + T;
  PTX("fence.proxy.async");
  sync();
  int peer = B % 2 ^ 1;
  if (T == 0) {
    expect_bytes(&full, THREADS * 16);
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2]",
        "r"(at(copied, peer)), "r"(at(own)), "r"(at(&full, peer)));
  }
  PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3]",  // sent_to_peer: race
      "r"(at(stored[T], peer)), "r"(B), "r"(T), "r"(at(&full, peer)));
  PTX("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2]",
      "r"(at(&sum, peer)), "r"(T), "r"(at(&full, peer)));
  if (bad) sync(); else wait(&full, 0);
  expect(stored[T][0] == (B ^ 1) && stored[T][1] == T);  // sent_to_peer: race mbarrier phase
  expect(copied[T] == (B ^ 1) * 100 + T && sum == 63 * 32);
  sync();
}

#define STORE_TILE(to, from) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group", "l"(to), "r"(at(from)))
#define FENCED(name, before_write, before_barrier) SCENARIO(name) { \
  __shared__ alignas(16) int tile[THREADS]; \
  for (int step = 0; step < 20; step++) { \
    before_write; \
    tile[T] = step; \
    before_barrier; \
    __syncthreads(); \
    if (T == 0) { STORE_TILE(out + B * THREADS, tile); PTX("cp.async.bulk.wait_group 0"); } \
    __syncthreads(); \
    expect(out[B * THREADS + T] == step); \
  } \
}
#define FENCE_IF(condition) if (condition) PTX("fence.proxy.async.shared::cta")
FENCED(no_proxy_fence, , FENCE_IF(!bad));  // no_proxy_fence: race no proxy fence follows
FENCED(fence_too_early, FENCE_IF(true), FENCE_IF(!bad || step < 19));  // fence_too_early: race no proxy fence follows
FENCED(only_issuer_fences, , FENCE_IF(!bad || T == 0));  // only_issuer_fences: race no proxy fence follows
FENCED(fence_of_other_space, PTX("fence.proxy.async.global"), if (bad) PTX("fence.proxy.async.global"); else PTX("fence.proxy.async"));  // fence_of_other_space: race no proxy fence follows
// Libraries make no fence between a tile's ordinary uses and the copy that refills it.
SCENARIO(tile_refilled) {
  __shared__ alignas(16) int tile[THREADS];
  __shared__ uint64_t full;
  if (T == 0) init(&full, 1);
  for (int step = 0; step < 3; step++) {
    __syncthreads();
    if (T == 0) expect_bytes(&full, sizeof tile), load(tile, in + step * THREADS, sizeof tile, &full);
    wait(&full, step % 2);
    expect(tile[T]++ == step * THREADS + T + 1);
  }
}
SCENARIO(exits_while_stored) {
  __shared__ alignas(16) int tile[THREADS];
  tile[T] = T;
  __syncthreads();
  if (T == 0) store(out + B * THREADS, tile, sizeof tile);  // exits_while_stored: use-after-free may still read
  if (!bad) PTX("cp.async.bulk.wait_group.read 0");
  expect(true);
}
SCENARIO(exits_while_loaded) {
  __shared__ alignas(16) int tile[THREADS];
  __shared__ uint64_t full;
  if (T > 0) return;
  init(&full, 1), expect_bytes(&full, sizeof tile), load(tile, in, sizeof tile, &full);  // exits_while_loaded: use-after-free may still write
  if (!bad) wait(&full, 0);
  expect(true);
}
SCENARIO(signalled_before_it_lands) {
  __shared__ alignas(16) int tile[THREADS];
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(in[B / 2]);
  tile[T] = T;
  __syncthreads();
  if (T == 0 && B % 2) {
    store(out + B * THREADS, tile, sizeof tile);  // signalled_before_it_lands: race
    // Another signal goes out meanwhile.
    atomicAdd(in + 10, 1);
    if (bad) PTX("cp.async.bulk.wait_group.read 0"); else PTX("cp.async.bulk.wait_group 0");
    flag.store(0, cuda::memory_order_release);
  }
  while (T == 0 && flag.load(cuda::memory_order_acquire)) {}
  __syncthreads();
  if (B % 2 == 0) expect(out[(B + 1) * THREADS + T] == T);  // signalled_before_it_lands: race has not been waited for
}
SCENARIO(atomic_after_exit, PAIRS) {
  __shared__ int count;
  count = 0;
  sync();
  if (B % 2 == 0) atomicAdd(in_block(&count, 1), 1);  // atomic_after_exit: use-after-free may have exited
  while (B % 2 == 1 && !bad && atomicAdd(&count, 0) < THREADS) {}
  expect(true);
}
SCENARIO(signal_after_exit, PAIRS) {
  __shared__ uint64_t empty;
  if (T == 0) init(&empty, THREADS);
  sync();
  if (B % 2 == 0) PTX("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0]", "r"(at(&empty, 1)));  // signal_after_exit: use-after-free may have exited
  else if (!bad) wait(&empty, 0);
  expect(true);
}
SCENARIO(arrival_too_narrow, PAIRS) {
  __shared__ int tile[THREADS];
  __shared__ uint64_t full;
  if (T == 0) init(&full, THREADS);
  sync();
  *in_block(&tile[T], B % 2 ^ 1) = T;  // arrival_too_narrow: race
  if (bad) PTX("mbarrier.arrive.shared::cluster.b64 _, [%0]", "r"(at(&full, B % 2 ^ 1)));
  else PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0]", "r"(at(&full, B % 2 ^ 1)));
  while (!cuda::ptx::mbarrier_try_wait_parity(cuda::ptx::sem_acquire, cuda::ptx::scope_cluster, &full, 0)) {}
  expect(tile[T] == T);  // arrival_too_narrow: race
  sync();
}

SCENARIO(stored_after_the_arrival) {
  __shared__ alignas(16) int tile[THREADS], rows;
  __shared__ uint64_t full;
  if (T == 0) init(&full, 1);
  __syncthreads();
  if (T == 0) {
    if (bad) expect_bytes(&full, sizeof tile);
    rows = B;  // stored_after_the_arrival: race
    if (!bad) expect_bytes(&full, sizeof tile);
    load(tile, in, sizeof tile, &full);
  }
  wait(&full, 0);
  expect(rows == B && tile[T] == T + 1);  // stored_after_the_arrival: race
}
SCENARIO(lacks_alignas) {
  __shared__ int loose[THREADS];
  __shared__ alignas(16) int aligned[THREADS];
  __shared__ uint64_t full;
  int *tile = bad ? loose : aligned;
  if (T == 0) init(&full, 1), expect_bytes(&full, 256), load(tile, in, 256, &full);  // lacks_alignas: misaligned declared with only 4
  if (T == 0) wait(&full, 0), expect(tile[1] == 2);
}
SCENARIO(aligned_by_hand) {
  __shared__ char room[256 + 16];
  __shared__ uint64_t full;
  int *tile = (int *)((uintptr_t(room) + 15) & ~uintptr_t(15));
  if (T == 0) init(&full, 1), expect_bytes(&full, 256), load(tile, in, 256, &full), wait(&full, 0), expect(tile[1] == 2);
}
SCENARIO(nothing_displaces_it) {
  __shared__ int tile[THREADS];
  if (T > 0) return;
  for (int i = 0; i < THREADS; i++) tile[i] = i;
  store(out + B * THREADS, tile, sizeof tile);
  PTX("cp.async.bulk.wait_group 0");
  expect(out[B * THREADS + 1] == 1);
}

int main(int, char **argv) { return run_scenario(argv); }
