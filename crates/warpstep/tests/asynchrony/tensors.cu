// Tensor copies against loops on the host, and the host's side of clusters. Prints each check that fails.
#include <cooperative_groups.h>
#include <cuda.h>
#include <algorithm>

#include "scenario.h"

#define CHECK(holds) ((holds) ? 0 : printf("line %d, case %d: %s\n", __LINE__, trial, #holds))
int trial;

enum Direction { LOAD, STORE, ADD };
struct Copy {
  int rank, bytes, corner[5];
  unsigned short filter[3];
  bool im2col;
  Direction direction;
};
constexpr int ROOM = 8192, SKEW = 128;

#define COORDINATES1 "{%3}"
#define COORDINATES2 "{%3, %4}"
#define COORDINATES3 "{%3, %4, %5}"
#define COORDINATES4 "{%3, %4, %5, %6}"
#define COORDINATES5 "{%3, %4, %5, %6, %7}"
#define ISSUE(text) PTX(text, "r"(at(box)), "l"(map), "r"(at(&full)), "r"(c.corner[0]), "r"(c.corner[1]), \
  "r"(c.corner[2]), "r"(c.corner[3]), "r"(c.corner[4]), "h"(c.filter[0]), "h"(c.filter[1]), "h"(c.filter[2]))
#define LOADS(n, mode, rest) ISSUE("cp.async.bulk.tensor." #n "d.shared::cluster.global." mode \
  ".mbarrier::complete_tx::bytes [%0], [%1, " COORDINATES##n "], [%2]" rest)
#define RANK(n, im2col_copy) case n: \
  if (c.im2col) im2col_copy; \
  else if (c.direction == LOAD) LOADS(n, "tile", ""); \
  else if (c.direction == STORE) ISSUE("cp.async.bulk.tensor." #n "d.global.shared::cta.bulk_group [%1, " COORDINATES##n "], [%0]"); \
  else ISSUE("cp.reduce.async.bulk.tensor." #n "d.global.shared::cta.add.tile.bulk_group [%1, " COORDINATES##n "], [%0]"); \
  break;

// `image` is what shared memory holds. The box is not at a multiple of a swizzle's period.
__device__ void copy_box(const CUtensorMap *map, const Copy &c, unsigned char *image) {
  __shared__ alignas(1024) unsigned char room[SKEW + ROOM];
  __shared__ uint64_t full;
  unsigned char *box = room + SKEW;
  for (int byte = T; byte < c.bytes && c.direction != LOAD; byte += 32) box[byte] = image[byte];
  PTX("fence.proxy.async");
  __syncwarp();
  if (T == 0) {
    init(&full, 1);
    PTX("prefetch.tensormap [%0]", "l"(map));
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1", "r"(at(&full)), "r"(c.direction == LOAD ? c.bytes : 0));
    switch (c.rank) {
      RANK(1, __trap()) RANK(2, __trap()) RANK(3, LOADS(3, "im2col", ", {%8}"))
      RANK(4, LOADS(4, "im2col", ", {%8, %9}")) RANK(5, LOADS(5, "im2col", ", {%8, %9, %10}"))
    }
    PTX("cp.async.bulk.commit_group");
    PTX("cp.async.bulk.wait_group 0");
  }
  __syncwarp();
  wait(&full, 0);
  for (int byte = T; byte < c.bytes && c.direction == LOAD; byte += 32) image[byte] = box[byte];
}
__global__ void with_parameter(const __grid_constant__ CUtensorMap map, Copy c, unsigned char *image) { copy_box(&map, c, image); }

// Builds the map of a 24 by 10 matrix of 32-bit integers, with boxes of 8 by 4.
__global__ void with_own_map(CUtensorMap *map, int *matrix, Copy c, unsigned char *image) {
  __shared__ alignas(128) int draft[32];
  draft[T] = 0;
  __syncwarp();
#define REPLACE(field, type, ...) PTX("tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " #__VA_ARGS__, "r"(at(draft)), "l"(matrix))
  if (T == 0) {
    REPLACE("global_address", "b64", %1); REPLACE("rank", "b32", 1); REPLACE("elemtype", "b32", 3);
    REPLACE("global_dim", "b32", 0, 24); REPLACE("global_dim", "b32", 1, 10); REPLACE("global_stride", "b64", 0, 96);
    REPLACE("box_dim", "b32", 0, 8); REPLACE("box_dim", "b32", 1, 4);
    REPLACE("element_stride", "b32", 0, 1); REPLACE("element_stride", "b32", 1, 1);
    REPLACE("interleave_layout", "b32", 0); REPLACE("swizzle_mode", "b32", 0); REPLACE("fill_mode", "b32", 0);
  }
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128", "l"(map), "r"(at(draft)));
  PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128", "l"(map));
  copy_box(map, c, image);
}

template <class Function> Function *driver(const char *name) {
  void *found;
  cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault);
  return reinterpret_cast<Function *>(found);
}
#define DRIVER(name) driver<decltype(name)>(#name)

unsigned char *tensor, *image;
constexpr size_t TENSOR_BYTES = 1 << 21;
int pick(int low, int high) { return low + rand() % (high - low + 1); }

// A random tensor, and a box that may stick out of it.
void random_copy() {
  const CUtensorMapDataType types[] = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
                                       CU_TENSOR_MAP_DATA_TYPE_INT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  Copy c = {trial % 5 + 1};
  c.direction = Direction(trial / 5 % 4 % 3), c.im2col = trial / 5 % 4 == 3 && c.rank >= 3;
  int type = pick(c.direction == ADD ? 2 : 0, 3), size = 1 << type, swizzle = pick(0, 3), last = c.rank - 1;
  int row_bytes = swizzle ? 16 << swizzle : 16 * pick(1, 5), lower[3], upper[3], pixels = pick(1, 40), rows = 1;
  bool nan = type == 1 && pick(0, 1);
  cuuint64_t extents[5] = {cuuint64_t(pick(1, 200 / size))}, strides[5] = {(extents[0] * size + 15) / 16 * 16 + 16 * pick(0, 1)};
  cuuint32_t box[5] = {cuuint32_t(row_bytes / size)}, steps[5] = {1};
  c.corner[0] = pick(c.direction == LOAD ? -1 : 0, 3) * 16 / size;
  for (int d = 1; d < c.rank; d++) {
    extents[d] = pick(3, 6), strides[d] = strides[d - 1] * extents[d], steps[d] = c.im2col && d == last ? 1 : pick(1, 2);
    box[d] = pick(1, c.rank > 3 ? 2 : 7), c.corner[d] = pick(c.direction == LOAD && !c.im2col ? -1 : 0, 2);
    rows *= (box[d] + steps[d] - 1) / steps[d];
    if (c.im2col && d < last) lower[d - 1] = pick(-1, 0), upper[d - 1] = pick(-2, 0), c.filter[d - 1] = pick(0, 2);
  }

  // Each row's coordinates, from dimension 1 on.
  std::vector<std::vector<int>> points = {{}};
  for (int d = 1; d < c.rank; d++) {
    int from = c.corner[d], to = from + box[d];
    if (c.im2col) from = d < last ? lower[d - 1] : 0, to = d < last ? extents[d] + upper[d - 1] : 50;
    std::vector<std::vector<int>> longer;
    for (int at = from; at < to; at += steps[d])
      for (auto point : points) point.push_back(at), longer.push_back(point);
    points = longer;
  }
  if (c.im2col) {
    int first = pick(0, 9);
    points = {points.begin() + first, points.begin() + first + (rows = pixels)};
    std::copy(points[0].begin(), points[0].end(), c.corner + 1);
  }
  c.bytes = rows * row_bytes;

  std::generate_n(tensor, strides[last], rand), std::generate_n(image, ROOM, rand);
  std::vector<unsigned char> want_tensor(tensor, tensor + strides[last]), want_image(image, image + ROOM), is_filled(ROOM);
  for (int row = 0; row < rows; row++) {
    for (int column = 0; column < row_bytes / size; column++) {
      long x = c.corner[0] + column, offset = x * size;
      bool inside = x >= 0 && x < long(extents[0]);
      for (int d = 1; d < c.rank; d++) {
        long y = points[row][d - 1] + (d < last ? c.filter[d - 1] : 0);
        inside &= y >= 0 && y < long(extents[d]), offset += y * strides[d - 1];
      }
      // The programming guide's rule: a line of 128 bytes has its 16-byte chunks permuted by its number.
      int plain = SKEW + row * row_bytes + column * size, line = plain / 128, chunk = plain % 128 / 16;
      int place = line * 128 + (chunk ^ line % (1 << swizzle)) * 16 + plain % 16 - SKEW;
      uint64_t far = 0, near = 0;
      if (inside) memcpy(&far, &want_tensor[offset], size);
      memcpy(&near, &want_image[place], size);
      near += c.direction == ADD ? far : 0;
      if (c.direction == LOAD) memcpy(&want_image[place], &far, size), is_filled[place] = nan && !inside;
      else if (inside) memcpy(&want_tensor[offset], &near, size);
    }
  }

  CUtensorMap map;
  auto fill = CUtensorMapFloatOOBfill(nan);
  CUresult encoded = c.im2col
    ? DRIVER(cuTensorMapEncodeIm2col)(&map, types[type], c.rank, image, extents, strides, lower, upper, box[0], pixels, steps,
                                      CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(swizzle), {}, fill)
    : DRIVER(cuTensorMapEncodeTiled)(&map, types[type], c.rank, image, extents, strides, box, steps,
                                     CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(swizzle), {}, fill);
  CHECK(encoded == CUDA_SUCCESS && DRIVER(cuTensorMapReplaceAddress)(&map, tensor) == CUDA_SUCCESS);
  with_parameter<<<1, 32>>>(map, c, image);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  for (int place = 0; place < ROOM; place++) {
    if (!is_filled[place]) continue;
    CHECK((*reinterpret_cast<unsigned short *>(image + place) & 0x7fff) > 0x7f80);
    image[place] = image[place + 1] = 0;
  }
  CHECK(std::equal(want_image.begin(), want_image.end(), image));
  CHECK(std::equal(want_tensor.begin(), want_tensor.end(), tensor));
}

CUresult encode(CUtensorMap *map, void *address, cuuint64_t height, cuuint64_t stride, cuuint32_t width, int swizzle = 0, int fill = 0) {
  cuuint64_t extents[] = {24, height};
  cuuint32_t box[] = {width, 4}, steps[] = {1, 1};
  return DRIVER(cuTensorMapEncodeTiled)(map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, address, extents, &stride, box, steps, {},
                                        CUtensorMapSwizzle(swizzle), {}, CUtensorMapFloatOOBfill(fill));
}

void maps() {
  CUtensorMap map, *own;
  CHECK(encode(&map, tensor, 10, 96, 8) == CUDA_SUCCESS);
  for (CUresult refused : {encode(&map, tensor + 4, 10, 96, 8), encode(&map, tensor, 0, 96, 8), encode(&map, tensor, 10, 100, 8),
                           encode(&map, tensor, 10, 96, 7), encode(&map, tensor, 10, 96, 260), encode(&map, tensor, 10, 96, 16, 1),
                           encode(&map, tensor, 10, 96, 8, 0, 1), encode(nullptr, tensor, 10, 96, 8)})
    trial++, CHECK(refused == CUDA_ERROR_INVALID_VALUE);
  int *matrix = reinterpret_cast<int *>(tensor), *box = reinterpret_cast<int *>(image);
  std::iota(matrix, matrix + 240, 1);
  cudaMalloc(&own, sizeof map);
  with_own_map<<<1, 32>>>(own, matrix, {2, 128, {20, 7}}, image);
  cudaDeviceSynchronize();
  for (int y = 0; y < 4; y++)
    for (int x = 0; x < 8; x++) CHECK(box[y * 8 + x] == (x < 4 && y < 3 ? (7 + y) * 24 + 21 + x : 0));
}

// Each block reads where its cluster's next block says that it is.
__device__ void survey(int *out) {
  __shared__ int index;
  auto cluster = cooperative_groups::this_cluster();
  auto digits = [](dim3 at) { return at.x + 10 * at.y + 100 * at.z; };
  int own = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  index = own;
  cluster.sync();
  int facts[] = {int(digits(__clusterIdx())), int(digits(__clusterGridDimInClusters())), int(digits(cluster.block_index())),
                 int(digits(cluster.dim_blocks())), int(cluster.block_rank()), int(cluster.num_blocks()), int(__clusterDimIsSpecified()),
                 *cluster.map_shared_rank(&index, (cluster.block_rank() + 1) % cluster.num_blocks())};
  if (T < 8) out[own * 8 + T] = facts[T];
  cluster.sync();
}
__global__ void any_size(int *out) { survey(out); }
__global__ void __cluster_dims__(2, 1, 2) fixed_size(int *out) { survey(out); }
__global__ void __block_size__((32, 1, 1), (2, 2, 1)) counted_in_clusters(int *out) { survey(out); }

void check_survey(dim3 grid, dim3 size, bool is_explicit = true) {
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  for (unsigned own = 0, blocks = size.x * size.y * size.z; own < grid.x * grid.y * grid.z; own++) {
    unsigned x = own % grid.x, y = own / grid.x % grid.y, z = own / grid.x / grid.y;
    unsigned rank = x % size.x + size.x * (y % size.y + size.y * (z % size.z)), next = (rank + 1) % blocks;
    unsigned peer = x - x % size.x + next % size.x + grid.x * (y - y % size.y + next / size.x % size.y +
                    grid.y * (z - z % size.z + next / size.x / size.y));
    unsigned facts[] = {x / size.x + 10 * (y / size.y) + 100 * (z / size.z), grid.x / size.x + 10 * (grid.y / size.y) + 100 * (grid.z / size.z),
                        x % size.x + 10 * (y % size.y) + 100 * (z % size.z), size.x + 10 * size.y + 100 * size.z, rank, blocks, is_explicit, peer};
    CHECK(std::equal(facts, facts + 8, reinterpret_cast<unsigned *>(image) + own * 8));
  }
  trial++, memset(image, 0, ROOM);
}

void clusters() {
  int *out = reinterpret_cast<int *>(image), number;
  cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
  cudaLaunchConfig_t config = {dim3(4, 6, 4), 40, 0, 0, &size, 1};
  auto launch = [&](auto kernel, unsigned x, unsigned y, unsigned z) {
    size.val.clusterDim = {x, y, z};
    return cudaLaunchKernelEx(&config, kernel, out), cudaGetLastError();
  };
  any_size<<<3, 32>>>(out), check_survey(3, 1, false);
  fixed_size<<<dim3(4, 3, 4), 32>>>(out), check_survey({4, 3, 4}, {2, 1, 2});
  counted_in_clusters<<<dim3(3, 2), 1>>>(out), check_survey({6, 4, 1}, {2, 2, 1});
  launch(any_size, 2, 3, 1), check_survey(config.gridDim, {2, 3, 1});
  CHECK(cudaOccupancyMaxActiveClusters(&number, any_size, &config) == cudaSuccess && number > 0);
  CHECK(cudaOccupancyMaxPotentialClusterSize(&number, any_size, &config) == cudaSuccess && number == 8);
  CHECK(cudaOccupancyMaxPotentialClusterSize(&number, fixed_size, &config) == cudaSuccess && number == 4);
  for (cudaError_t refused : {launch(any_size, 3, 1, 1), launch(any_size, 4, 2, 2), launch(fixed_size, 2, 2, 1)})
    CHECK(refused == cudaErrorInvalidClusterSize);
  cudaFuncSetAttribute(any_size, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  launch(any_size, 4, 2, 2), check_survey(config.gridDim, {4, 2, 2});

  cudaFuncAttributes any, fixed;
  cudaFuncGetAttributes(&any, any_size), cudaFuncGetAttributes(&fixed, fixed_size);
  CHECK(any.nonPortableClusterSizeAllowed == 1 && any.clusterDimMustBeSet == 0 && any.requiredClusterWidth == 0);
  CHECK(fixed.clusterDimMustBeSet == 1 && fixed.requiredClusterHeight == 1 && fixed.requiredClusterDepth == 2);

  cudaFunction_t function;
  cudaGetFuncBySymbol(&function, reinterpret_cast<void *>(any_size));
  CUlaunchAttribute pair = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  pair.value.clusterDim = {1, 2, 1};
  CUlaunchConfig plain = {3, 4, 1, 32, 1, 1, 0, 0, &pair, 1};
  void *arguments[] = {&out};
  DRIVER(cuLaunchKernelEx)(&plain, function, arguments, nullptr), check_survey({3, 4, 1}, {1, 2, 1});
}

// Changes a map in global memory, and the tensor that it describes. `left_out` numbers a fence.
__global__ void with_changed_map(CUtensorMap *map, int *matrix, int left_out) {
  __shared__ alignas(128) int box[32];
  __shared__ uint64_t full;
  PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1", "l"(map), "l"(matrix));
  matrix[1] = 77;
  if (left_out != 1) PTX("fence.proxy.tensormap::generic.release.gpu");
  if (left_out != 2) PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128", "l"(map));
  if (left_out != 3) PTX("fence.proxy.async.global");
  init(&full, 1);
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128", "r"(at(&full)));
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2]",
      "r"(at(box)), "l"(map), "r"(at(&full)));
  wait(&full, 0);
  if (box[1] != 77) __trap();
}
void change_map(int left_out) {
  CUtensorMap map, *own;
  int *matrix;
  cudaMalloc(&own, sizeof map), cudaMalloc(&matrix, 960), cudaMemset(matrix, 0, 960);
  encode(&map, tensor, 10, 96, 8);
  cudaMemcpy(own, &map, sizeof map, cudaMemcpyHostToDevice);
  with_changed_map<<<1, 1>>>(own, matrix, left_out);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

// A mistake in one copy of a 24 by 10 matrix.
void misuse(const char *which) {
  auto is = [&](const char *name) { return !strcmp(which, name); };
  if (int fence = is("map_not_released") + 2 * is("map_not_acquired") + 3 * is("tensor_not_fenced")) return change_map(fence);
  CUtensorMap map = {};
  void *matrix;
  cudaMalloc(&matrix, 960), cudaMemset(matrix, 0, 960);
  if (!is("no_map")) encode(&map, matrix, is("too_tall") ? 11 : 10, 96, 8, is("narrow_rows") ? 3 : 0);
  Copy c = {is("wrong_rank") ? 3 : 2, 128, {is("odd_column") ? 1 : 0, is("negative_store") ? -1 : 7}};
  c.direction = is("negative_store") ? STORE : LOAD;
  with_parameter<<<1, 32>>>(map, c, image);
  cudaDeviceSynchronize();
}

int main(int argc, char **argv) {
  cudaMallocManaged(&tensor, TENSOR_BYTES), cudaMallocManaged(&image, ROOM);
  if (argc > 1) return misuse(argv[1]), 0;
  for (; trial < 400; trial++) random_copy();
  maps(), change_map(0), clusters();
  puts("done");
}
