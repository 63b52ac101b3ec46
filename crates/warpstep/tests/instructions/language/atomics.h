// Threads that contend for one location, or spin until another lets them go on.
#pragma once
#include <algorithm>
#include <vector>

#include "expect.h"

struct Tally {
  unsigned tickets, wrapping, falling, mask, swapped, bins[7];
  int least, most;
  u64 wide, exchanged;
  float single;
  double twice;
};

__host__ __device__ inline int contribution(unsigned id) { return scramble(id + 1); }

__device__ unsigned contend(Tally *tally, unsigned id) {
  atomicInc(&tally->wrapping, 16);
  atomicDec(&tally->falling, 16);
  atomicXor(&tally->mask, contribution(id));
  atomicAdd(&tally->bins[scramble(id) % 7], id);
  atomicMin(&tally->least, contribution(id));
  atomicMax(&tally->most, contribution(id));
  atomicAdd(&tally->wide, u64(id) << 28);
  atomicAdd(&tally->single, 0.25f);
  atomicAdd(&tally->twice, double(id));
  atomicAdd(&tally->exchanged, atomicExch(&tally->swapped, id));
  return atomicAdd(&tally->tickets, 1);
}

__global__ void contend_in_global(Tally *tally, unsigned *tickets) {
  tickets[global_id()] = contend(tally, global_id());
}

__global__ void contend_in_shared(Tally *out, unsigned *tickets) {
  __shared__ Tally tally;
  if (threadIdx.x == 0) tally = {};
  __syncthreads();
  tickets[threadIdx.x] = contend(&tally, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) *out = tally;
}

inline void contended_atomics() {
  for (unsigned blocks : {1, 40}) {
    unsigned count = blocks * 200, *tickets = zeroed<unsigned>(count);
    Tally *got = zeroed<Tally>(1), wanted{};
    (blocks == 1 ? contend_in_shared : contend_in_global)<<<blocks, 200>>>(got, tickets);
    finish_launch();
    std::sort(tickets, tickets + count);
    for (unsigned id = 0; id < count; id++) {
      EXPECT_AT(id, tickets[id], id);
      wanted.mask ^= contribution(id), wanted.bins[scramble(id) % 7] += id, wanted.wide += id;
      wanted.least = std::min(wanted.least, contribution(id)), wanted.most = std::max(wanted.most, contribution(id));
    }
    for (int i = 0; i < 7; i++) EXPECT_AT(i, got->bins[i], wanted.bins[i]);
    EXPECT(got->wrapping, count % 17);
    EXPECT(got->falling, (17 - count % 17) % 17);
    EXPECT(got->mask, wanted.mask);
    EXPECT(got->least, wanted.least);
    EXPECT(got->most, wanted.most);
    EXPECT(got->wide, wanted.wide << 28);
    EXPECT(got->single * 4, count);
    EXPECT(got->twice, wanted.wide);
    EXPECT(got->exchanged + got->swapped, wanted.wide);
  }
}

struct Guarded {
  unsigned lock, next, serving;
  volatile unsigned under_lock, under_ticket;
};

__device__ void take_turns(Guarded *guarded, unsigned id) {
  while (atomicCAS(&guarded->lock, 0, 1) != 0) {
  }
  __threadfence();
  guarded->under_lock = guarded->under_lock + id;
  __threadfence();
  atomicExch(&guarded->lock, 0);

  unsigned ticket = atomicAdd(&guarded->next, 1);
  while (*(volatile unsigned *)&guarded->serving != ticket) __nanosleep(20);
  __threadfence();
  guarded->under_ticket = guarded->under_ticket + id;
  __threadfence();
  atomicAdd(&guarded->serving, 1);
}

__global__ void lock_in_global(Guarded *guarded) { take_turns(guarded, global_id()); }

__global__ void lock_in_shared(Guarded *out) {
  __shared__ Guarded guarded;
  if (threadIdx.x == 0) memset(&guarded, 0, sizeof guarded);
  __syncthreads();
  take_turns(&guarded, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) out->under_lock = guarded.under_lock, out->under_ticket = guarded.under_ticket;
}

// Each thread waits for the next higher one, against the order in which they start. Counting the
// tries keeps a register changing while nothing else does.
__global__ void relay(volatile unsigned *batons, unsigned *tries) {
  unsigned id = global_id(), last = gridDim.x * blockDim.x - 1, count = 1;
  while (id != last && batons[id + 1] == 0) count++;
  batons[id] = id == last ? 1 : batons[id + 1] + 1;
  tries[id] = count;
}

inline void spin_locks() {
  for (unsigned blocks : {1, 4}) {
    unsigned count = blocks * 70;
    Guarded *guarded = zeroed<Guarded>(1);
    (blocks == 1 ? lock_in_shared : lock_in_global)<<<blocks, 70>>>(guarded);
    finish_launch();
    EXPECT(guarded->under_lock, count * (count - 1) / 2);
    EXPECT(guarded->under_ticket, count * (count - 1) / 2);

    unsigned *batons = zeroed<unsigned>(count);
    relay<<<blocks, 70>>>(batons, zeroed<unsigned>(count));
    finish_launch();
    for (unsigned id = 0; id < count; id++) EXPECT_AT(id, batons[id], count - id);
  }
}

// Early blocks work longest, so that on several cores they would finish last.
__device__ float uneven_work(unsigned id) {
  for (unsigned i = 0; i < (gridDim.x - blockIdx.x) % 8 * 300; i++) id = scramble(id + i);
  return int(scramble(id)) * 1e-3f;
}

__global__ void add_floats(float *single, double *twice) {
  float value = uneven_work(global_id());
  atomicAdd(single, value);
  atomicAdd(twice, value * 1e-3 * value);
}

__global__ void append(unsigned *length, unsigned *list) {
  if (uneven_work(global_id()) > 0) list[atomicAdd(length, 1)] = global_id();
}

__global__ void announce() {
  if (uneven_work(global_id()) > 2e6f) printf("thread %u\n", global_id());
}

// Prints results that depend on the order of threads. On a GPU they differ from run to run.
inline void ordered_results() {
  float *single = zeroed<float>(1);
  double *twice = zeroed<double>(1);
  unsigned *length = zeroed<unsigned>(1), *list = zeroed<unsigned>(64 * 96), digest = 0;
  add_floats<<<64, 96>>>(single, twice);
  append<<<64, 96>>>(length, list);
  announce<<<64, 96>>>();
  finish_launch();
  for (unsigned i = 0; i < *length; i++) digest = scramble(digest + list[i]);
  printf("sums %a %a, list of %u with digest %x\n", *single, *twice, *length, digest);
}
