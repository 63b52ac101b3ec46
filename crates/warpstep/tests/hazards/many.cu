// Many threads on one word, stores that nothing reads, and compaction in place. There are 8 blocks.
#include "scenario.h"

#define ID (B * 64 + T)
constexpr int BLOCKS = 8;

// Tells a block whether all others have come here.
__device__ bool is_last(int *count) {
  __shared__ bool last;
  __syncthreads();
  if (T == 0) last = atomicAdd(count, 1) == BLOCKS - 1, __threadfence();
  __syncthreads();
  return last;
}

SCENARIO(one_adder_lacks_its_fence) {
  asm volatile("red.add.u32 [%0], 1;" ::"l"(set) : "memory");  // race: one_adder_lacks_its_fence
  if (!bad || ID != 301) __threadfence();
  if (is_last(set + 1)) unset[T] = *set;  // race: one_adder_lacks_its_fence
}
SCENARIO(one_reader_is_late) {
  int *out = unset + ID % 256, *count = set + 1;
  if (B == 0 && T == 0) {
    while (atomicAdd(count, 0) < 511) {}
    __threadfence();
    *set = 1;  // race: one_reader_is_late
    return;
  }
  bool is_late = bad && ID == 301;
  if (is_late) atomicAdd(count, 1);
  if (*set == 7) *out = 1;  // race: one_reader_is_late
  __threadfence();
  if (!is_late) atomicAdd(count, 1);
}
SCENARIO(one_lane_is_left_out) {
  __shared__ int word;
  if (T == 0) word = 0;
  __syncthreads();
  if (T >= 32) return;
  if (word == 7) unset[T] = 1;  // race: one_lane_is_left_out
  unsigned mask = bad ? ~(1u << 20) : ~0u;
  if (mask >> T & 1) __syncwarp(mask);
  if (T == 0) *(volatile int *)&word = 1;  // race: one_lane_is_left_out
}
// Whoever draws the last ticket has read all the others' updates, and so needs no fence to reset the counter.
SCENARIO(counter_reset_too_soon) {
  __threadfence();
  int ticket = atomicAdd(set, 1);  // race: counter_reset_too_soon
  if (ticket == (bad ? 300 : 511)) *set = 0;  // race: counter_reset_too_soon
}
SCENARIO(hidden_in_a_kernel_with_fences) {
  int value = *set;  // race: hidden_in_a_kernel_with_fences
  __threadfence();
  unset[ID % 256] = bad && ID == 301 ? value : 0;
  __syncthreads();
  if (ID == 511) *set = 5;  // race: hidden_in_a_kernel_with_fences
}

SCENARIO(spare_slot_is_read) {
  __shared__ int slots[33];
  for (int round = 0; round < 40; round++) {
    slots[T % 2 ? T / 2 : 32] = T;  // race: spare_slot_is_read
    __syncthreads();
    int place = T % 32 + (bad && round == 39);
    __syncthreads();
    if (slots[place] == 64) unset[T] = 1;
    __syncthreads();
  }
}
SCENARIO(spare_slot_is_not_overwritten) {
  __shared__ int slot[2];
  slot[set[T]] = T;  // race: spare_slot_is_not_overwritten
  if (!bad) __syncthreads();
  if (T == 63) *(volatile int *)slot = 5;
  __syncthreads();
  if (*slot == 64) unset[T] = 1;
}

// Keeps the first of each run of `items`. A block's state is 1 more than the number kept up to its end.
template <class Place> __device__ void unique(int *items, volatile int *states, bool loads_late, Place place) {
  __shared__ int counts[2], start;
  int item = items[ID], before = ID > 0 ? items[ID - 1] : -1;
  unsigned heads = __ballot_sync(~0u, item != before);
  if (T % 32 == 0) counts[T / 32] = __popc(heads);
  __syncthreads();
  if (T == 0) {
    int state = 1;
    if (B > 0) while ((state = states[B - 1]) == 0) {}
    start = state - 1, states[B] = state + counts[0] + counts[1];
  }
  __syncthreads();
  if (loads_late) item = items[ID];  // race: loaded_after_the_count
  __syncthreads();
  int rank = start + (T < 32 ? 0 : counts[0]) + __popc(heads & ~(~0u << T % 32));
  if (heads >> T % 32 & 1) items[place(rank)] = item;  // race: loaded_after_the_count
}
SCENARIO(loaded_after_the_count) { unique(unset, set, bad, [](int rank) { return rank; }); }
SCENARIO(nothing_moves) {
  unique(unset, set, false, [=](int rank) { return rank + bad; });  // race: nothing_moves
}
// An answer that comes with no fence frees nothing, if the store would go to the same place without it.
SCENARIO(buffer_freed_without_a_fence) {
  volatile int *is_free = set + 100;
  if (B == 0) {
    unset[T] = set[T];  // race: buffer_freed_without_a_fence
    __syncthreads();
    if (T == 0 && !bad) __threadfence();
    if (T == 0) *is_free = 1;
  } else if (B == 1) {
    while (!*is_free) {}
    set[T] = T + 1;  // race: buffer_freed_without_a_fence
  }
}

int main(int, char **argv) {
  Scenario scenario(argv);
  int items[BLOCKS * 64 + 1];
  for (int i = 0; i <= BLOCKS * 64; i++) items[i] = strcmp(argv[1], "nothing_moves") ? i * 2 / 3 : i;
  scenario.blocks = BLOCKS;
  cudaMalloc(&scenario.unset, sizeof items), cudaMemcpy(scenario.unset, items, sizeof items, cudaMemcpyDefault);
  scenario.launch();
  return scenario.status();
}
