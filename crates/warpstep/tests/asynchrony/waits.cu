// Barriers with counts, and loops that wait.
#include <signal.h>
#include <unistd.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <future>
#include <string>
#include <thread>

#define BLOCK_THREADS 128
#include "scenario.h"

#pragma nv_diag_suppress static_var_with_dynamic_init
#define SYNC(number, count) PTX("barrier.sync %0, %1", "r"(number), "r"(count))
#define ARRIVE(number, count) PTX("barrier.arrive %0, %1", "r"(number), "r"(count))
#define WARP (T / 32)

SCENARIO(count_too_high) {
  SYNC(1, bad ? 160 : 128);  // count_too_high: deadlock every live thread
  expect(true);
}
SCENARIO(counted_warp_exits) {
  if (WARP == 3) return;
  SYNC(1, bad ? 128 : 96);  // counted_warp_exits: deadlock
  expect(true);
}
SCENARIO(count_too_low) {
  SYNC(bad ? 1 : 1 + WARP / 2, 64);  // count_too_low: barrier-divergence more may come at once
  expect(true);
}
SCENARIO(odd_count) {
  SYNC(1, bad ? 100 : 128);  // odd_count: barrier-divergence 100, is no multiple
  expect(true);
}
SCENARIO(counts_differ) {
  if (WARP == 0) ARRIVE(1, bad ? 96 : 128);  // counts_differ: barrier-divergence
  else SYNC(1, 128);  // counts_differ: barrier-divergence with a count of 96
  expect(true);
}
SCENARIO(shares_barrier_0) {
  if (WARP >= 2) SYNC(bad ? 0 : 1, 64);  // shares_barrier_0: barrier-divergence with a count of 128
  __syncthreads();  // shares_barrier_0: barrier-divergence
  expect(true);
}
SCENARIO(reduction_mixed) {
  if (WARP == 0 && bad) ARRIVE(1, 128);  // reduction_mixed: barrier-divergence
  else asm volatile("{.reg .pred p; barrier.red.or.pred p, 1, 128, 1;}" ::: "memory");  // reduction_mixed: barrier-divergence only some
  expect(true);
}
// One warp hands numbers to the others, and a second barrier hands the slot back.
SCENARIO(producer_runs_ahead) {
  __shared__ int slot[32];
  for (int round = 0; round < 3; round++) {
    if (WARP == 3) {
      slot[T % 32] = round;
      ARRIVE(1, 128);  // producer_runs_ahead: barrier-divergence arrives at a barrier again
      if (!bad) SYNC(2, 128);
    } else {
      SYNC(1, 128);
      expect(slot[31 - T % 32] == round);
      if (!bad) ARRIVE(2, 128);
    }
  }
}
// Two pairs of warps take turns, and share a third barrier that only the pair whose turn it is uses.
SCENARIO(ping_pong) {
  __shared__ int turns;
  int pair = WARP / 2;
  if (T == 127) turns = 0;
  if (pair == 1) ARRIVE(1, 128);
  for (int round = 0; round < 4; round++) {
    SYNC(1 + pair, 128);
    expect(turns == 2 * round + pair);
    SYNC(3, 64);
    if (T % 64 == 0) turns++;
    if (round < 3 || pair == 0) ARRIVE(2 - pair, 128);
  }
}
SCENARIO(barriers_of_one_warp) {
  for (int round = 0; round < 3; round++) SYNC(1, 32);
  expect(true);
}

// `*in` is 1, so it is a flag that nobody sets to 0, unless this does.
__device__ inline volatile int *flag(int *in, bool bad) {
  if (!bad && B == BLOCKS - 1 && T == THREADS - 1) atomicExch(in, 0);
  __syncthreads();
  return in;
}
SCENARIO(counts_its_tries) {
  int tries = 0;
  if (T == 0) {
    while (atomicCAS(in, 1, 0) != 1) tries++;  // counts_its_tries: deadlock
    if (!bad) atomicExch(in, 1);
  }
  __syncthreads();
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(counts_in_memory) {
  for (auto *wanted = flag(in, bad); T == 0 && *wanted;) atomicAdd(in + 1, 1);  // counts_in_memory: deadlock
  expect(true);
}
SCENARIO(backs_off_by_the_clock) {
  auto *wanted = flag(in, bad);
  for (int delay = 1; T == 0 && *wanted; delay++) for (auto end = clock64() + delay % 7; clock64() < end;) {}  // backs_off_by_the_clock: deadlock
  __syncwarp(), expect(true);
}
SCENARIO(library_wait) {
  flag(in, bad);
  if (T == 0) cuda::atomic_ref<int, cuda::thread_scope_device>(*in).wait(1);  // library_wait: deadlock
  expect(true);
}
SCENARIO(warp_votes) {
  int tries = 0;
  for (auto *wanted = flag(in, bad); __any_sync(~0u, T % 32 == 5 && *wanted);) tries++;  // warp_votes: deadlock
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(block_votes) {
  int tries = 0;
  for (auto *wanted = flag(in, bad); __syncthreads_or(T == 70 && *wanted);) tries++;  // block_votes: deadlock
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(polls_several_flags) {
  int tries = 0, sum = 0, count = in[4];
  auto *flags = flag(in, bad);
  _Pragma("unroll 1") do for (int i = sum = 0; i < count; i++) sum += flags[i]; while (tries++, T == 0 && sum != 14);  // polls_several_flags: deadlock
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(polls_many_flags) {
  int tries = 0, sum = 0, count = in[999];
  auto *flags = flag(in, bad);
  _Pragma("unroll 1") do for (int i = sum = 0; i < count && B + T == 0; i++) sum += flags[i]; while (tries++, B + T == 0 && sum != 500499);  // polls_many_flags: deadlock
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(logs_its_tries) {
  __shared__ int recent[8];
  int tries = 0, own[8] = {};
  for (auto *wanted = flag(in, bad); B + T == 0 && *wanted; tries++) out[tries % COUNT] = recent[tries % 8] = own[tries % 8] = tries;  // logs_its_tries: deadlock
  expect(own[in[2]] >= 0 && (tries < 4 || recent[in[2]] >= 0));
}
SCENARIO(allocates_as_it_waits) {
  int tries = 0;
  for (auto *wanted = flag(in, bad); B + T == 0 && *wanted; tries++) if (auto *block = (volatile int *)malloc(4)) *block = tries, free((void *)block);  // allocates_as_it_waits: deadlock
  out[B * THREADS + T] = tries, expect(true);
}
__device__ int next(int tries) { return tries + 1; }
__device__ int next_but_one(int tries) { return tries + 2; }
__device__ int (*steps[2])(int) = {next, next_but_one};
SCENARIO(calls_through_a_pointer) {
  int tries = 0;
  for (auto *wanted = flag(in, bad); B + T == 0 && *wanted;) tries = steps[tries / 8 % 2](tries);  // calls_through_a_pointer: deadlock
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(phase_and_count) {
  __shared__ uint64_t barrier;
  if (T == 0) init(&barrier, THREADS + bad);
  __syncthreads();
  int tries = 0;
  for (arrive(&barrier); !is_over(&barrier, 0);) tries++;  // phase_and_count: deadlock lacks 1 arrival
  out[B * THREADS + T] = tries, expect(true);
}
SCENARIO(library_barrier) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (T == 0) init(&barrier, 32 + bad);
  __syncthreads();
  if (B == 0 && T < 32) barrier.arrive_and_wait();  // library_barrier: deadlock lacks 1 arrival
  expect(true);
}

// These give up by themselves, long after they have been looked at.
SCENARIO(bounded_retry) {
  int tries = 0;
  while (B + T == 0 && *(volatile int *)in && tries < 300000) tries++;
  expect(tries == (B + T ? 0 : 300000));
}
SCENARIO(bounded_by_memory) {
  while (B + T == 0 && *(volatile int *)in && atomicAdd(in + 1, 1) < 200000) {}
  expect(true);
}
SCENARIO(waits_for_a_counter) {
  while (T == 0 && B == 0 && *(volatile int *)in) atomicAdd(in + 1, 1);
  while (T == 0 && B == 1 && *(volatile int *)(in + 1) < 100000) {}
  if (T == 0 && B == 1) atomicExch(in, 0);
  expect(true);
}
SCENARIO(its_log_reaches_the_flag) {
  for (int tries = 0; B + T == 0 && *(volatile int *)in; tries++) in[COUNT - 1 - tries / 50] = 0;
  expect(true);
}
SCENARIO(its_pointer_changes_objects) {
  int *to = out;
  for (int tries = 0; B + T == 0 && *(volatile int *)in; tries++) *to = 0, to = tries == 200000 ? in : to;
  expect(true);
}
SCENARIO(timeout_by_the_clock) {
  for (auto end = clock64() + 300000000; B + T == 0 && *(volatile int *)in && clock64() < end;) {}
  expect(true);
}
SCENARIO(bounded_wait_for_a_phase) {
  __shared__ uint64_t barrier;
  if (B + T > 0) return;
  init(&barrier, 1);
  int tries = 0;
  while (!is_over(&barrier, 0) && tries < 300000) tries++;
  expect(tries == 300000);
}

__global__ void await(volatile int *word, int least, int *tries) {
  while (*word < least) atomicAdd(tries, 1);
}
__global__ void lift(volatile int *word) { *word = 1; }

// A launch waits for a word, while the program has a thread that never wakes. Gives whether the wait ends.
bool with_host(const std::string &helper) {
  static int *words;
  cudaStream_t streams[2];
  for (auto &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMallocManaged(&words, 12), words[0] = words[1] = words[2] = 0;
  std::thread([] { std::promise<void> never; never.get_future().wait(); }).detach();
  await<<<1, 1, 0, streams[0]>>>(words, 1, words + 1);
  auto wait = [&] { return cudaStreamSynchronize(streams[0]) == cudaSuccess; };
  if (helper == "thread_with_timeout")
    std::thread([&] {
      std::promise<void> never;
      never.get_future().wait_for(std::chrono::milliseconds(200));
      lift<<<1, 1, 0, streams[1]>>>(words);
    }).detach();
  if (helper == "signal") signal(SIGALRM, [](int) { words[0] = 1; }), ualarm(200000, 0);
  if (helper == "other_launch") await<<<1, 1, 0, streams[1]>>>(words + 1, 200000, words + 2), lift<<<1, 1, 0, streams[1]>>>(words);
  if (helper == "other_stuck_launch") await<<<1, 1, 0, streams[1]>>>(words, 1, words + 2);
  if (helper != "waiting_threads") return wait();
  auto first = std::async(std::launch::async, wait), second = std::async(std::launch::async, wait);
  return first.get() & second.get();
}

int main(int argc, char **argv) { return argc == 2 ? puts(with_host(argv[1]) ? "ends" : "fails") < 0 : run_scenario(argv); }
