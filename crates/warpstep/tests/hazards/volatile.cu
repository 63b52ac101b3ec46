// Volatile data beside volatile signals, and read-only loads. Each fix is an idiom that programs rely on.
#include "scenario.h"

using Volatile = volatile int *;

__device__ void wait_for(Volatile flag, int value) {
  while (*flag != value) {}
}

SCENARIO(warp_sum) {
  __shared__ volatile int part[96];
  int sum = part[T] = T;
  if (T < 32) part[T + 64] = 0;
  __syncthreads();
  if (T >= 32) return;
  for (int gap = 32; gap; gap /= 2) {
    sum += part[T + gap];  // race: warp_sum
    if (!bad) __syncwarp();
    part[T] = sum;
    if (!bad) __syncwarp();
  }
  if (T == 0 && sum > 0) unset[B] = sum;
}
SCENARIO(warp_maximum) {
  __shared__ volatile float best[64];
  float own = best[T] = set[T] + T;
  __syncwarp();
  for (int gap = 16; gap; gap /= 2) {
    float other = best[T ^ gap];  // race: warp_maximum
    if (!bad) __syncwarp();
    if (other > own) best[T] = own = other;
    if (!bad) __syncwarp();
  }
  unset[64 * B + T] = own;
}
SCENARIO(message) {
  Volatile words = set;
  if (T != 0) return;
  if (B == 0) {
    words[0] = 7;  // race: message
    if (!bad) __threadfence();
    words[100] = 1;
    return;
  }
  while (!words[100]) {}
  unset[0] = words[0];  // race: message
}
SCENARIO(message_that_is_only_checked) {
  Volatile data = unset;
  if (T != 0) return;
  if (B == 0) {
    *data = 7;  // race: message_that_is_only_checked
    if (!bad) __threadfence();
    atomicExch(set, 1);
    return;
  }
  wait_for(set, 1);
  if (*data != 7) set[1] = 1;  // race: message_that_is_only_checked
}
SCENARIO(messages_with_receipts) {
  Volatile words = set;
  if (T != 0) return;
  for (int round = 1; round < 4; round++) {
    if (B == 0) {
      words[0] = round;  // race: messages_with_receipts
      __threadfence();
      words[100] = round;
      wait_for(words + 101, round);
    } else {
      while (words[100] < round) {}
      if (bad) words[101] = round;
      unset[round] = words[0];  // race: messages_with_receipts
      if (!bad) words[101] = round;
    }
  }
}
SCENARIO(message_between_warps) {
  __shared__ volatile int data[32], ready;
  if (T == 0) ready = 0;
  __syncthreads();
  if (T < 32) {
    data[T] = T + 1;  // race: message_between_warps
    if (!bad) __threadfence_block();
    __syncwarp();
    if (T == 0) ready = 1;
    return;
  }
  while (!ready) {}
  unset[64 * B + T] = data[63 - T];  // race: message_between_warps
}
SCENARIO(value_is_its_own_flag) {
  Volatile words = set;
  if (B == 0) return void(words[T] = T + 1);
  int value = 0;
  if (bad) value = words[T];  // race: value_is_its_own_flag
  else while ((value = words[T]) == 0) {}
  unset[T] = value + (bad ? 0 : words[T]);
}
SCENARIO(one_thread_polls_for_its_block) {
  __shared__ int stage;
  Volatile words = set;
  if (B == 0) return void(T == 0 && (words[0] = 1));
  if (bad) unset[T] = words[0];  // race: one_thread_polls_for_its_block
  do {
    __syncthreads();
    if (T == 0) stage = words[0];
    __syncthreads();
  } while (stage == 0);
}
SCENARIO(one_lane_polls_for_its_warp) {
  Volatile words = set;
  if (B == 1) {
    if (T == 0) words[1] = 5;  // race: one_lane_polls_for_its_warp
    __threadfence();
    return void(T == 0 && (words[0] = 1));
  }
  for (int is_ready = bad && T >= 32; !is_ready;) is_ready = __shfl_sync(~0u, T % 32 ? 0 : words[0], 0);
  unset[T] = words[1];  // race: one_lane_polls_for_its_warp
}
SCENARIO(first_to_find_stops_the_rest) {
  Volatile found = set;
  if (bad) unset[64 * B + T] = *found;  // race: first_to_find_stops_the_rest
  if (*found) return;
  if (T % 7 == 3) *found = 64 * B + T;
}
SCENARIO(paths_are_shortened) {
  Volatile parent = set;
  int node = 64 * B + T + 1, next;
  parent[node] = node - 1;
  if (bad) return void(unset[node] = parent[node - 1]);  // race: paths_are_shortened
  for (int at = node - 1; at > (next = parent[at]); at = next) parent[node] = next;
}
SCENARIO(bound_or_running_total) {
  bad ? atomicAdd(set, T) : atomicMax(set, T);  // race: bound_or_running_total
  unset[64 * B + T] = *Volatile(set);  // race: bound_or_running_total
}
SCENARIO(last_writer_wins) {
  if (T == 0) *Volatile(set) = bad ? B + 1 : 1;  // race: last_writer_wins
}
SCENARIO(petersons_lock) {
  Volatile wants = set, turn = set + 2, sum = set + 3;
  if (T != 0) return;
  wants[B] = 1, *turn = 1 - B;
  __threadfence();
  while (wants[1 - B] && *turn != B) {}
  *sum += 1;  // race: petersons_lock
  if (!bad) __threadfence();
  wants[B] = 0;
}
SCENARIO(lock_with_one_fence) {
  Volatile words = set;
  for (bool is_done = T % 16; !is_done;) {
    if (atomicCAS(set + 100, 0, 1) != 0) continue;
    words[0] += T + 1;  // race: lock_with_one_fence
    words[1] = 64 * B + T;
    if (!bad) __threadfence();
    words[100] = 0;
    is_done = true;
  }
}
SCENARIO(first_holder_does_not_fence) {
  if (T != 0) return;
  while (atomicCAS(set, 0, 1)) {}
  if (!bad || B == 1) __threadfence();
  *Volatile(unset) = B;  // race: first_holder_does_not_fence
  __threadfence();
  atomicExch(set, 0);
}
SCENARIO(flag_read_by_another_thread) {
  if (B == 0) return void(T == 0 && atomicExch(set, 1));
  if (T == 0) wait_for(set, 1);
  if (!bad) __syncthreads();
  if (T == 33) unset[0] = set[0];  // race: flag_read_by_another_thread
}
SCENARIO(last_block_fences_too_early) {
  __shared__ bool is_last;
  unset[64 + 64 * B + T] = set[9];
  __syncthreads();
  if (T == 0) unset[B] = B;  // race: last_block_fences_too_early
  __threadfence();
  if (T == 0) is_last = atomicAdd(set, 1) == 1;
  __syncthreads();
  if (is_last && T < 2) set[1 + T] = bad ? unset[T] : __ldcg(unset + T);  // race: last_block_fences_too_early
  if (is_last && T == 40) set[9] = 1;
}
SCENARIO(read_only_load_after_a_barrier) {
  int *own = set + 64 * B, old = __ldg(own + (T + 1) % 64);
  __syncthreads();
  own[T] = old + 1;  // race: read_only_load_after_a_barrier
  __syncthreads();
  unset[64 * B + T] = own[63 - T];
  if (bad) unset[64 * B + T] += __ldg(own + (T + 2) % 64);  // race: read_only_load_after_a_barrier
}
SCENARIO(read_only_load_in_place) {
  for (int round = 0, at = 64 * B + T; round < 2; round++, at += bad ? 0 : 128) {
    int old;
    asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(old) : "l"(set + at));  // race: read_only_load_in_place
    set[at] = old + 1;  // race: read_only_load_in_place
  }
}

int main(int, char **argv) {
  Scenario scenario(argv);
  scenario.launch();
  return scenario.status();
}
