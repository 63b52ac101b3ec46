// Accesses that race by the letter and can't change a result, each beside one that can.
#include "scenario.h"

__device__ __noinline__ int load(const int *from) { return *from; }
// No compiler drops it or moves it into the branch that uses it.
#define LOAD(to, from) asm volatile("ld.u32 %0, [%1];" : "=r"(to) : "l"(from))

SCENARIO(one_clamped_thread_keeps_it) {
  int *own = set + B * 64, value;
  LOAD(value, own + min(T, 4));  // race: one_clamped_thread_keeps_it
  if (T <= 4) own[T] = value + 1;  // race: one_clamped_thread_keeps_it
  if (bad && T == 20) unset[B] = value;
}
SCENARIO(an_earlier_warp_keeps_it) {
  int *own = set + B * 64, value;
  LOAD(value, own + max(T, 60));  // race: an_earlier_warp_keeps_it
  if (T >= 60) own[T] = value + 1;  // race: an_earlier_warp_keeps_it
  if (bad && T == 20) unset[B] = value;
}
SCENARIO(hidden_by_harmless_reads) {
  int value;
  LOAD(value, set);  // race: hidden_by_harmless_reads
  if (bad && B == 2 && T == 40) unset[0] = value;
  if (B == gridDim.x - 1 && T == 0) set[0] = 1;  // race: hidden_by_harmless_reads
}
SCENARIO(clamped_in_the_last_round) {
  int count = 200 + bad, value;
#pragma unroll 1
  for (int base = 0; base < count; base += 128) {
    int i = base + B * 64 + T;
    LOAD(value, set + min(i, 199));  // race: clamped_in_the_last_round
    if (i < count) set[i] = value + 1;
  }
}
SCENARIO(count_from_memory) {
  int count = set[0] + 40, value;
  unset[B * 64 + T] = 0;
  __syncthreads();
  LOAD(value, unset + B * 64 + min(T, count - 1));  // race: count_from_memory
  if (T < count + bad) unset[B * 64 + T] = value + 1;
}
SCENARIO(dropped_by_a_select) {
  __shared__ int sums[64];
  sums[T] = T;
  for (int step = 1; step < 64; step *= 2) {
    __syncthreads();
    int other, keeps = T % (2 * step) == 0;
    LOAD(other, sums + (T ^ step));  // race: dropped_by_a_select
    if (keeps) sums[T] += other;  // race: dropped_by_a_select
    unset[B * 64 + T] = keeps || bad && step == 8 ? other : 0;
  }
}
SCENARIO(dropped_after_shuffles) {
  int *own = set + B * 64, sum = load(own + T % 8);
  for (int step = 1; step < 8; step *= 2) sum += __shfl_xor_sync(~0u, sum, step);
  __syncwarp();
  if (T < 8) own[T] = sum + 1;  // race: dropped_after_shuffles
  if (int sent = __shfl_sync(~0u, sum, bad ? 9 : 0); T == 32 && bad) unset[B] = sent;
}
SCENARIO(branches_and_is_dropped) {
  int *own = set + B * 64, bits;
  LOAD(bits, own + T % 32);  // race: branches_and_is_dropped
  float value = tanhf(bits) + sinf(bits) + 1 / (bits + 3.0f);
  if (T < 32 + bad) own[T] = value + 2;
}
SCENARIO(decides_a_store) {
  if (B == 0 && T == 0) set[0] = 1;  // race: decides_a_store
  int value;
  LOAD(value, set);  // race: decides_a_store
  if (value == 7 && bad) unset[B * 64 + T] = 1;
}
SCENARIO(decides_an_exit) {
  if (B == 1 && T == 0) set[0] = 1;  // race: decides_an_exit
  int value;
  LOAD(value, set);  // race: decides_an_exit
  if (value == 7 && bad) return;
  unset[B * 64 + T] = 1;
}
SCENARIO(is_polled) {
  if (B == 0 && T == 0) set[0] = 1;  // race: is_polled
  for (int value = 0; B == 1 && value == 0; value = bad ? value : 1) LOAD(value, set);  // race: is_polled
}
SCENARIO(waits_in_an_array) {
  int held[4], *own = set + B * 128;
#pragma unroll 1
  for (int u = 0; u < 4; u++) held[u] = load(own + min(T + 64 * u, 99));
#pragma unroll 1
  for (int u = 0; u < 4; u++)
    if (T + 64 * u < 100 + bad) own[T + 64 * u] = held[u] + 1;  // race: waits_in_an_array
}
SCENARIO(other_word_of_a_vector) {
  if (B == 0 && T == 0) set[1] = 5;  // race: other_word_of_a_vector
  int x, y;
  asm volatile("ld.v2.u32 {%0, %1}, [%2];" : "=r"(x), "=r"(y) : "l"(set));  // race: other_word_of_a_vector
  unset[B * 64 + T] = bad ? y : x;
}
SCENARIO(other_byte_of_a_word) {
  if (B == 1 && T == 0) reinterpret_cast<char *>(set)[2] = 5;  // race: other_byte_of_a_word
  int word;
  LOAD(word, set);  // race: other_byte_of_a_word
  unset[B * 64 + T] = word >> (bad ? 16 : 8) & 0xff;
}

__device__ double add(double *sum, double amount) {
  auto word = reinterpret_cast<unsigned long long *>(sum);
  unsigned long long old = *word, assumed;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, __double_as_longlong(amount + __longlong_as_double(assumed)));
  } while (assumed != old);
  return __longlong_as_double(old);
}
SCENARIO(two_swap_loops) {
  double *sums = reinterpret_cast<double *>(set);
  unset[B * 64 + T] = add(sums, 1) + add(sums + 1 + T % 3, 2);
  if (bad) unset[B * 64 + T] = sums[0];  // race: two_swap_loops
}
SCENARIO(swap_loop_that_may_not_start) {
  int mine = B * 64 + T, seen = *set;  // race: swap_loop_that_may_not_start
  while (seen < mine) {
    int found = atomicCAS(set, seen, mine);
    if (found == seen) break;
    seen = found;
  }
  if (bad) unset[B * 64 + T] = seen;
}
SCENARIO(swap_with_no_loop) {
  int seen = *set;  // race: swap_with_no_loop
  atomicCAS(set, seen, seen + 1);
  if (bad) unset[B * 64 + T] = seen;
}
SCENARIO(peek_before_a_maximum) {
  int mine = B * 64 + T;
  if (mine <= *set) return;  // race: peek_before_a_maximum
  if (bad) atomicExch(set, mine);
  else atomicMax(set, mine);
}
SCENARIO(peek_at_another_word) {
  atomicMax(set + 1, T);
  if (T > set[bad]) atomicMax(set, T);  // race: peek_at_another_word
}
SCENARIO(peek_instead_of_a_test) {
  if (*set < 50) {  // race: peek_instead_of_a_test
    int place = atomicAdd(set, 1);
    if (bad) unset[place] = 1;
    else if (place < 50) unset[place] = 1;
  }
}
SCENARIO(peek_at_a_loaded_index) {
  __shared__ int neighbours[64];
  neighbours[T] = T % 5;
  __syncthreads();
  int *visited = set + neighbours[T ^ 1];
  if (*visited == 0) {  // race: peek_at_a_loaded_index
    if (atomicCAS(visited, 0, 1) == 0) atomicAdd(set + 9, 1);
  } else if (bad) {
    unset[B * 64 + T] = 1;
  }
}
SCENARIO(exchange_of_what_was_read) {
  if (bad) atomicExch(set, *set + 1);  // race: exchange_of_what_was_read
  else if (*set == 0) atomicExch(set, 1);
}

SCENARIO(one_sum_rounded_two_ways) {
  __shared__ float total;
  float x = 1 + T % 32 / 7.0f + set[T % 32], sum = __fmaf_rn(x, x, __shfl_xor_sync(~0u, __fmul_rn(x, x), 16));
  for (int step = 8; step >= 1 + bad; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  total = sum;  // race: one_sum_rounded_two_ways
  __syncthreads();
  unset[B * 64 + T] = total;
}

using Byte = cuda::atomic_ref<unsigned char, cuda::thread_scope_device>;
SCENARIO(atomic_byte_beside_a_plain_one) {
  auto bytes = reinterpret_cast<unsigned char *>(set);
  if (B == 0) Byte(bytes[1]).fetch_add(1), unset[T] = Byte(bytes[1]).load();
  else if (T == 0) bytes[bad ? 1 : 0] = 200;  // race: atomic_byte_beside_a_plain_one
}
SCENARIO(atomic_byte_beside_unset_ones) {
  auto bytes = reinterpret_cast<unsigned char *>(unset + B);
  if (T == 0 && !bad) Byte(bytes[2]).store(0);
  __syncthreads();
  Byte(bytes[2]).fetch_add(1);  // uninitialized: atomic_byte_beside_unset_ones
}
SCENARIO(atomic_half_at_the_end) {
  __shared__ __align__(4) unsigned short halves[3];
  if (T < 3) halves[T] = 0;
  __syncthreads();
  cuda::atomic_ref<unsigned short, cuda::thread_scope_block>(halves[T % (3 + bad)]).fetch_add(1);  // out-of-bounds: atomic_half_at_the_end
}

// With "streams", the scenario runs in two at once.
int main(int count, char **argv) {
  Scenario scenario(argv);
  if (!strcmp(argv[1], "hidden_by_harmless_reads")) scenario.blocks = 4000;
  cudaStream_t streams[2] = {};
  for (int i = 0; i < 2 && count > 3; i++) cudaStreamCreate(streams + i);
  scenario.launch(streams[0]);
  if (count > 3) scenario.launch(streams[1]);
  return scenario.status();
}
