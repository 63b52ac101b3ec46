// Cooperative groups.
#pragma once
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "expect.h"

namespace cg = cooperative_groups;

struct GroupResults {
  unsigned sum, most, scanned, shuffled, ballot, wide_sum, labelled_size, labelled_sum, coalesced_ok;
  double real_sum;
};

__global__ void use_groups(GroupResults *all) {
  __shared__ cg::block_tile_memory<128> scratch;
  cg::thread_block block = cg::this_thread_block(scratch);
  auto warp = cg::tiled_partition<32>(block);
  auto eight = cg::tiled_partition<8>(warp);
  unsigned id = global_id(), value = scramble(id) % 1000;
  GroupResults &out = all[id];
  out.sum = cg::reduce(eight, value, cg::plus<unsigned>());
  out.most = cg::reduce(warp, value, cg::greater<unsigned>());
  out.real_sum = cg::reduce(eight, value * 0.5, cg::plus<double>());
  out.scanned = cg::inclusive_scan(eight, value);
  out.shuffled = eight.shfl(value, 7 - eight.thread_rank());
  out.ballot = eight.ballot(value % 2);
  out.wide_sum = cg::reduce(cg::tiled_partition<64>(block), value, cg::plus<unsigned>());
  cg::coalesced_group alike = cg::labeled_partition(warp, value % 3);
  out.labelled_size = alike.size();
  out.labelled_sum = cg::reduce(alike, value, cg::plus<unsigned>());
  if (value % 2) {
    // Which lanes coalesce is open, but all of them took this branch.
    cg::coalesced_group odd = cg::coalesced_threads();
    out.coalesced_ok = cg::reduce(odd, value % 2, cg::plus<unsigned>()) == odd.size() &&
                       cg::exclusive_scan(odd, 1u) == odd.thread_rank();
  }
}

// Each round reads what another block wrote in the round before.
__global__ void rotate_across_grid(unsigned *values) {
  cg::grid_group grid = cg::this_grid();
  unsigned id = grid.thread_rank();
  values[id] = grid.is_valid() ? id : 0;
  for (int round = 0; round < 4; round++) {
    grid.sync();
    unsigned value = values[(id + 101) % grid.size()];
    grid.sync();
    values[id] = value;
  }
}

inline void groups() {
  GroupResults *all = zeroed<GroupResults>(256);
  use_groups<<<2, 128>>>(all);
  finish_launch();
  auto value = [](unsigned id) { return scramble(id) % 1000; };
  for (unsigned id = 0; id < 256; id++) {
    GroupResults wanted{}, &got = all[id];
    for (unsigned other = id / 64 * 64; other < id / 64 * 64 + 64; other++) {
      wanted.wide_sum += value(other);
      if (other / 32 != id / 32) continue;
      if (value(other) > wanted.most) wanted.most = value(other);
      if (value(other) % 3 == value(id) % 3) wanted.labelled_size++, wanted.labelled_sum += value(other);
      if (other / 8 != id / 8) continue;
      wanted.sum += value(other), wanted.ballot |= value(other) % 2 << other % 8;
      if (other <= id) wanted.scanned += value(other);
    }
    EXPECT_AT(id, got.sum, wanted.sum);
    EXPECT_AT(id, got.most, wanted.most);
    EXPECT_AT(id, got.real_sum * 2, wanted.sum);
    EXPECT_AT(id, got.scanned, wanted.scanned);
    EXPECT_AT(id, got.shuffled, value(id ^ 7));
    EXPECT_AT(id, got.ballot, wanted.ballot);
    EXPECT_AT(id, got.wide_sum, wanted.wide_sum);
    EXPECT_AT(id, got.labelled_size, wanted.labelled_size);
    EXPECT_AT(id, got.labelled_sum, wanted.labelled_sum);
    EXPECT_AT(id, got.coalesced_ok, value(id) % 2);
  }

  const unsigned blocks = 12, count = blocks * 96;
  unsigned *values = zeroed<unsigned>(count);
  void *arguments[] = {&values};
  EXPECT(cudaLaunchCooperativeKernel((void *)rotate_across_grid, blocks, 96, arguments), cudaSuccess);
  finish_launch();
  for (unsigned id = 0; id < count; id++) EXPECT_AT(id, values[id], (id + 404) % count);
}
