// cp.async and mbarriers, by themselves and under the libraries.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_awbarrier_primitives.h>
#include <cuda_pipeline.h>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "scenario.h"

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

SCENARIO(own_copy) {
  __shared__ int tile[THREADS];
  __pipeline_memcpy_async(&tile[T], &in[T], 4);  // own_copy: race
  __pipeline_commit();
  if (!bad) __pipeline_wait_prior(0);
  expect(tile[T] == T + 1);  // own_copy: race has not been waited for
}
SCENARIO(uncommitted) {
  __shared__ int tile[THREADS];
  __pipeline_memcpy_async(&tile[T], &in[T], 4);  // uncommitted: race
  if (!bad) __pipeline_commit();
  __pipeline_wait_prior(0);
  expect(tile[T] == T + 1);  // uncommitted: race has not been committed
}
SCENARIO(barrier_before_wait) {
  __shared__ int tile[THREADS];
  __pipeline_memcpy_async(&tile[T], &in[T], 4);  // barrier_before_wait: race
  if (bad) __syncthreads();
  PTX("cp.async.wait_all");
  if (!bad) __syncthreads();
  expect(tile[T ^ 1] == (T ^ 1) + 1);  // barrier_before_wait: race only another thread has waited
}
SCENARIO(overwritten_destination) {
  __shared__ int tile[THREADS];
  __pipeline_memcpy_async(&tile[T], &in[T], 4);  // overwritten_destination: race
  if (!bad) PTX("cp.async.wait_all");
  tile[T] = -1;  // overwritten_destination: race copy to there
  PTX("cp.async.wait_all");
  expect(tile[T] == -1);
}
SCENARIO(overwritten_source) {
  __shared__ int tile[THREADS];
  __pipeline_memcpy_async(&tile[T], &in[B * THREADS + T], 4);  // overwritten_source: race
  if (!bad) PTX("cp.async.wait_all");
  in[B * THREADS + T] = 0;  // overwritten_source: race copy from there
  PTX("cp.async.wait_all");
  expect(tile[T] == B * THREADS + T + 1);
}

// Three stages, of which two are in flight.
SCENARIO(one_group_too_many) {
  __shared__ int4 ring[3][THREADS];
  for (int step = -2; step < 8; step++) {
    if (step >= 0) {
      __pipeline_wait_prior(bad ? 2 : 1);
      __syncthreads();
      expect(ring[step % 3][63 - T].y == step * 256 + (63 - T) * 4 + 2);  // one_group_too_many: race
    }
    int next = step + 2;
    __pipeline_memcpy_async(&ring[next % 3][T], &in[next * 256 + T * 4], 16);  // one_group_too_many: race
    __pipeline_commit();
  }
  __pipeline_wait_prior(0);
}
SCENARIO(stage_still_read) {
  __shared__ int tile[THREADS];
  for (int step = 0; step < 3; step++) {
    __pipeline_memcpy_async(&tile[T], &in[step * THREADS + T], 4);  // stage_still_read: race
    PTX("cp.async.wait_all");
    __syncthreads();
    expect(tile[63 - T] == step * THREADS + 64 - T);  // stage_still_read: race
    if (!bad) __syncthreads();
  }
}
SCENARIO(zero_fill) {
  __shared__ uint4 tile[THREADS];
  // Only the bytes that are read need be in bounds.
  int read = T % 17, *source = read > 0 ? in + COUNT - 4 : in + COUNT + (bad ? 0 : 400);
  if (bad && T == 0) read = 1;
  PTX("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2", "r"(at(&tile[T])), "l"(source), "r"(read));  // zero_fill: out-of-bounds
  PTX("cp.async.wait_all");
  for (int byte = 0; byte < 16; byte++)
    expect(reinterpret_cast<char *>(&tile[T])[byte] == (byte < read ? reinterpret_cast<char *>(in + COUNT - 4)[byte] : 0));
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, p;}"
               ::"r"(at(&tile[T])), "l"(in), "r"(T % 2) : "memory");
  PTX("cp.async.wait_all");
  expect(tile[T].y == (T % 2 ? 0 : 2));
}
SCENARIO(reads_too_much) {
  __shared__ int tile[THREADS];
  PTX("cp.async.ca.shared.global [%0], [%1], 4, %2", "r"(at(&tile[T])), "l"(in), "r"(4 + bad));  // reads_too_much: invalid-operand told to read 5
  PTX("cp.async.wait_all");
  expect(tile[T] == 1);
}
SCENARIO(misaligned_copy) {
  __shared__ int4 tile[THREADS];
  __pipeline_memcpy_async(&tile[T], &in[4 + bad], 16);  // misaligned_copy: misaligned
  PTX("cp.async.wait_all");
  expect(tile[T].w == 8);
}
SCENARIO(unset_travels) {
  __shared__ int tile[THREADS];
  __pipeline_memcpy_async(&tile[T], bad ? &out[T] : &in[T], 4);  // unset_travels: uninitialized
  PTX("cp.async.wait_all");
  if (tile[T] == T + 1) expect(true);  // unset_travels: uninitialized
}
SCENARIO(equal_copies) {
  __shared__ int tile[32];
  __pipeline_memcpy_async(&tile[T % 32], &in[bad ? T : T % 32], 4);  // equal_copies: race
  PTX("cp.async.wait_all");
  __syncthreads();
  expect(tile[T % 32] == T % 32 + 1);
}

SCENARIO(copy_arrives) {
  __shared__ int tile[THREADS];
  __shared__ uint64_t full;
  if (T == 0) init(&full, THREADS);
  __syncthreads();
  for (int step = 0; step < 3; step++) {
    __pipeline_memcpy_async(&tile[T], &in[step * THREADS + T], 4);  // copy_arrives: race
    if (bad) arrive(&full); else PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0]", "r"(at(&full)));
    wait(&full, step % 2);
    expect(tile[63 - T] == step * THREADS + 64 - T);  // copy_arrives: race
    __syncthreads();
  }
}
// The end of a copy says nothing of what its thread did before, but for what the copy has overwritten.
SCENARIO(stored_before_the_copy) {
  __shared__ int tile[32], notes[32];
  __shared__ uint64_t full;
  if (T == 0) init(&full, 32);
  if (T < 32) tile[T] = 1;
  __syncthreads();
  if (T < 32) {
    notes[T] = tile[T] + T;  // stored_before_the_copy: race
    __pipeline_memcpy_async(&tile[T], &in[T], 4);
    if (bad) PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0]", "r"(at(&full)));
    else PTX("cp.async.mbarrier.arrive.shared.b64 [%0]", "r"(at(&full)));
    if (!bad) arrive(&full);
  } else {
    wait(&full, 0);
    expect(notes[T - 32] == tile[T - 32]);  // stored_before_the_copy: race
  }
}
SCENARIO(read_before_the_copy) {
  __shared__ int tile[THREADS];
  __shared__ uint64_t full;
  if (T == 0) init(&full, 32);
  tile[T] = 1;
  __syncthreads();
  if (T < 32) {
    expect(tile[T + 32 * bad] == 1);  // read_before_the_copy: race
    __pipeline_memcpy_async(&tile[T], &in[T], 4);
    PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0]", "r"(at(&full)));
  } else {
    wait(&full, 0);
    for (int i = 0; i < 2; i++) ((volatile int *)tile)[bad ? T : T - 32] += 2;  // read_before_the_copy: race
  }
}
// One warp fills a ring and the other empties it.
SCENARIO(slot_freed_early) {
  __shared__ int ring[2][32];
  __shared__ uint64_t full[2], empty[2];
  if (T < 2) init(&full[T], 32), init(&empty[T], 1);
  __syncthreads();
  for (int step = 0; step < 9; step++) {
    int slot = step % 2, parity = step / 2 % 2;
    if (T >= 32) {
      wait(&empty[slot], parity ^ 1);
      ring[slot][T - 32] = step * 100 + T;  // slot_freed_early: race
      arrive(&full[slot]);
    } else {
      wait(&full[slot], parity);
      expect(ring[slot][31 - T] == step * 100 + 63 - T);  // slot_freed_early: race
      if (!bad) __syncwarp();
      if (T == 0) arrive(&empty[slot]);
    }
  }
}
SCENARIO(used_before_barrier) {
  __shared__ uint64_t barrier;
  if (T == 0) init(&barrier, THREADS);  // used_before_barrier: race
  if (!bad) __syncthreads();
  arrive(&barrier);  // used_before_barrier: race initialisation
  wait(&barrier, 0);
  expect(true);
}
// What a thread does between its arrival and its wait is no part of the phase.
SCENARIO(works_before_waiting) {
  __shared__ int tile[THREADS];
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, THREADS);
  __syncthreads();
  for (int step = 0; step < 200; step++) {
    bool is_late = bad && step == 150 && T < 32;
    if (!is_late) tile[T] = step;
    auto token = barrier.arrive();
    if (is_late) tile[T] = step;  // works_before_waiting: race
    barrier.wait(std::move(token));
    expect(tile[63 - T] == step);  // works_before_waiting: race
    barrier.arrive_and_wait();
  }
}
SCENARIO(arrives_but_does_not_wait) {
  __shared__ int tile[THREADS];
  __shared__ uint64_t barrier;
  if (T == 0) init(&barrier, THREADS);
  __syncthreads();
  tile[T] = T;  // arrives_but_does_not_wait: race
  arrive(&barrier);
  if (T < 63 || !bad) wait(&barrier, 0);
  expect(tile[63 - T] == 63 - T);  // arrives_but_does_not_wait: race
}
SCENARIO(exits_without_arriving) {
  __shared__ int tile[THREADS];
  __shared__ uint64_t barrier;
  if (T == 0) init(&barrier, bad ? 32 : THREADS);
  __syncthreads();
  tile[T] = T;  // exits_without_arriving: race
  if (T >= 32 || !bad) arrive(&barrier);
  if (T < 32) return;
  wait(&barrier, 0);
  expect(tile[63 - T] == 63 - T);  // exits_without_arriving: race
}
SCENARIO(initialised_again) {
  __shared__ uint64_t barrier;
  for (int step = 0; step < 2; step++) {
    if (T == 0) init(&barrier, THREADS);  // initialised_again: race a use of the mbarrier
    __syncthreads();
    arrive(&barrier), wait(&barrier, 0);  // initialised_again: race
    if (!bad) __syncthreads();
  }
  expect(true);
}
SCENARIO(mbarrier_overwritten) {
  __shared__ uint64_t room[1 + THREADS];
  if (T == 0) init(room, THREADS);
  __syncthreads();
  arrive(room), wait(room, 0);  // mbarrier_overwritten: race
  room[T + !bad] = T;  // mbarrier_overwritten: race a use of the mbarrier
  __syncthreads();
  room[T] = 0, expect(true);
}
SCENARIO(invalidated) {
  __shared__ uint64_t barrier;
  if (T == 0) {
    __mbarrier_init(&barrier, 5);
    uint64_t state;
    asm volatile("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 2;" : "=l"(state) : "r"(at(&barrier)) : "memory");
    expect(__mbarrier_token_pending_count(state) == 5 && !__mbarrier_test_wait(&barrier, state));
    __mbarrier_arrive_and_drop(&barrier), __mbarrier_arrive_and_drop(&barrier), __mbarrier_arrive(&barrier);
    expect(__mbarrier_test_wait(&barrier, state));
    if (bad) __mbarrier_inval(&barrier);
    state = __mbarrier_arrive(&barrier);  // invalidated: uninitialized is not initialised
    expect(__mbarrier_token_pending_count(state) == 3);
  }
}
SCENARIO(arrival_missing) {
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, THREADS + bad);
  __syncthreads();
  barrier.arrive_and_wait();  // arrival_missing: deadlock lacks 1 arrival
  expect(true);
}
SCENARIO(times_out) {
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, THREADS + 1);
  __syncthreads();
  if (B == 0) expect(!barrier.try_wait_for(barrier.arrive(), cuda::std::chrono::seconds(2)));
}

SCENARIO(barrier_copy) {
  __shared__ alignas(16) int tile[250];
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, THREADS);
  __syncthreads();
  cuda::memcpy_async(cg::this_thread_block(), tile, in + 4, sizeof tile, barrier);  // barrier_copy: race
  if (bad) __syncthreads(); else barrier.arrive_and_wait();
  expect(tile[249 - T] == 254 - T);  // barrier_copy: race mbarrier phase
}
SCENARIO(group_copy) {
  __shared__ alignas(16) int tile[256];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, in, sizeof tile);  // group_copy: race
  if (bad) block.sync(); else cg::wait(block);
  expect(tile[255 - T] == 256 - T);  // group_copy: race
}
SCENARIO(pipeline_roles) {
  __shared__ int ring[2][32];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto role = T < 32 ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
  for (int step = 0; step < 7; step++) {
    if (T < 32) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&ring[step % 2][T], &in[step * 32 + T], 4, pipeline);  // pipeline_roles: race
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      if (bad) pipeline.consumer_release();
      expect(ring[step % 2][63 - T] == step * 32 + 64 - T);  // pipeline_roles: race
      if (!bad) pipeline.consumer_release();
    }
  }
}

int main(int, char **argv) { return run_scenario(argv); }
