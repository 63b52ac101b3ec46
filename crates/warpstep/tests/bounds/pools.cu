// An allocator that declares its memory through NVTX. Each scenario runs with its bug ("bad") or without.
#include <nvtx3/nvToolsExtMemCudaRt.h>
#include <string>
#include <thread>

nvtxDomainHandle_t domain = nvtxDomainCreateA("pools");
constexpr unsigned READ = NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ, WRITE = NVTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE;
constexpr unsigned STREAM = NVTX_MEM_PERMISSIONS_BIND_SCOPE_CUDA_STREAM;
#define BATCH(type) type batch = {NVTX_EXT_COMPATID_MEM, sizeof batch}

nvtxMemHeapHandle_t heap(int *start, int count, unsigned usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR) {
  nvtxMemVirtualRangeDesc_t range = {count * sizeof(int), start};
  BATCH(nvtxMemHeapDesc_t);
  batch.usage = usage, batch.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
  batch.typeSpecificDescSize = sizeof range, batch.typeSpecificDesc = &range;
  return nvtxMemHeapRegister(domain, &batch);
}
int *take(nvtxMemHeapHandle_t heap, int *start, int count, nvtxMemRegionHandle_t *handle = nullptr) {
  nvtxMemVirtualRangeDesc_t range = {count * sizeof(int), start};
  BATCH(nvtxMemRegionsRegisterBatch_t);
  batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, batch.heap = heap, batch.regionHandleElementsOut = handle;
  batch.regionCount = 1, batch.regionDescElementSize = sizeof range, batch.regionDescElements = &range;
  nvtxMemRegionsRegister(domain, &batch);
  return start;
}
void resize(int *start, int count) {
  nvtxMemVirtualRangeDesc_t range = {count * sizeof(int), start};
  BATCH(nvtxMemRegionsResizeBatch_t);
  batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
  batch.regionDescCount = 1, batch.regionDescElementSize = sizeof range, batch.regionDescElements = &range;
  nvtxMemRegionsResize(domain, &batch);
}
void give_back(nvtxMemRegionRef_t region, unsigned type = NVTX_MEM_REGION_REF_TYPE_POINTER) {
  BATCH(nvtxMemRegionsUnregisterBatch_t);
  batch.refType = type, batch.refCount = 1, batch.refElementSize = sizeof region, batch.refElements = &region;
  nvtxMemRegionsUnregister(domain, &batch);
}
void name(int *start, const char *text) {
  nvtxMemRegionNameDesc_t label = {NVTX_MEM_REGION_REF_TYPE_POINTER, NVTX_MESSAGE_TYPE_ASCII, {start}, {text}};
  BATCH(nvtxMemRegionsNameBatch_t);
  batch.regionCount = 1, batch.regionElementSize = sizeof label, batch.regionElements = &label;
  nvtxMemRegionsName(domain, &batch);
}
void permit(int *start, unsigned flags, nvtxMemPermissionsHandle_t scope = nvtxMemCudaGetProcessWidePermissions(domain)) {
  nvtxMemPermissionsAssignRegionDesc_t permit = {flags, NVTX_MEM_REGION_REF_TYPE_POINTER, {start}};
  BATCH(nvtxMemPermissionsAssignBatch_t);
  batch.permissions = scope, batch.regionCount = 1, batch.regionElementSize = sizeof permit;
  batch.regionElements = &permit;
  nvtxMemPermissionsAssign(domain, &batch);
}
void mark_set(int *start, int count) {
  nvtxMemVirtualRangeDesc_t range = {count * sizeof(int), start};
  BATCH(nvtxMemMarkInitializedBatch_t);
  batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
  batch.regionDescCount = 1, batch.regionDescElementSize = sizeof range, batch.regionDescElements = &range;
  nvtxMemCudaMarkInitialized(domain, 0, false, &batch);
}

__device__ int sink[1024];
__global__ void fill(int *to) { to[threadIdx.x] = 1; }
__global__ void fill_backwards(int *end) { end[-1 - (int)threadIdx.x] = 1; }
__global__ void use(const int *from) { sink[threadIdx.x] = from[threadIdx.x] + 1; }
__global__ void count(int *counter) { atomicAdd(counter, 1); }

int main(int, char **argv) {
  const std::string scenario = argv[1];
  const int bad = argv[2] == std::string("bad");
  int *arena, *other, host[1024];
  cudaMalloc(&arena, 4096), cudaMalloc(&other, 256);
  nvtxMemHeapHandle_t pool = heap(arena, 1024);
  int *a = take(pool, arena + 64, 64), *b = take(pool, arena + 128, 40);
  fill<<<1, 64>>>(a), fill<<<1, 40>>>(b);
  if (!domain || !pool) return 2;

  if (scenario == "gap") name(b, "weights"), fill<<<1, 40 + bad>>>(b);
  if (scenario == "neighbour") fill<<<1, 64 + bad>>>(a);
  if (scenario == "backwards") fill_backwards<<<1, 64 + bad>>>(a + 64);
  if (scenario == "from_the_start") take(pool, arena, 64), fill<<<1, 168 + bad>>>(arena);
  if (scenario == "resized") resize(b, 49 - bad), fill<<<1, 49>>>(b);
  if (scenario == "freed") give_back({bad ? a : b}), fill<<<1, 64>>>(a);
  if (scenario == "by_handle") {
    nvtxMemRegionRef_t region;
    int *c = take(pool, arena + 512, 8, &region.handle);
    if (bad) give_back(region, NVTX_MEM_REGION_REF_TYPE_HANDLE);
    fill<<<1, 8>>>(c);
  }
  if (scenario == "reset") bad ? nvtxMemHeapReset(domain, pool) : nvtxMemHeapUnregister(domain, pool), fill<<<1, 8>>>(a);
  if (scenario == "stale") {
    give_back({a}), take(pool, a, 32);
    if (!bad) cudaMemset(a, 0, 128);
    use<<<1, 32>>>(a);
  }
  if (scenario == "nested") fill<<<1, 8 + bad>>>(take(heap(a, 64), a, 8));
  if (scenario == "layout") heap(other, 64, bad ? NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR : NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT), fill<<<1, 64>>>(other);
  if (scenario == "copy") {
    cudaMemset(arena, 0, 4096), cudaMemcpy(host, a, 4 * 128, cudaMemcpyDeviceToHost);
    cudaMemcpy(host, b, 4 * (40 + bad), cudaMemcpyDeviceToHost);
  }
  // The launch is held up, and keeps the regions that there were at its call.
  if (scenario == "queued") {
    static volatile bool is_open;
    cudaLaunchHostFunc(0, [](void *) { while (!is_open) std::this_thread::yield(); }, nullptr);
    if (bad) give_back({a});
    use<<<1, 64>>>(a);
    bad ? (void)take(pool, a, 64) : give_back({a});
    is_open = true;
  }
  if (scenario == "read_only") permit(a, READ), use<<<1, 64>>>(a), fill<<<1, 8>>>(bad ? a : b);
  if (scenario == "write_only") permit(a, WRITE), permit(bad ? b : a, NVTX_MEM_PERMISSIONS_REGION_FLAGS_RESET), use<<<1, 8>>>(a);
  if (scenario == "atomic") cudaMemset(other, 0, 4), permit(other, bad ? READ | WRITE : 7), count<<<1, 32>>>(other);
  if (scenario == "device") permit(a, READ), permit(a, WRITE, nvtxMemCudaGetDeviceWidePermissions(domain, bad)), fill<<<1, 8>>>(a);
  if (scenario == "peers") nvtxMemCudaSetPeerAccess(domain, nvtxMemCudaGetDeviceWidePermissions(domain, 0), !bad, READ), fill<<<1, 8>>>(other);
  if (scenario == "bound") {
    auto scope = nvtxMemPermissionsCreate(domain, NVTX_MEM_PERMISSIONS_CREATE_FLAGS_EXCLUDE_GLOBAL_WRITE);
    permit(a, READ | WRITE, scope), nvtxMemPermissionsBind(domain, scope, STREAM, 0);
    fill<<<1, 8>>>(a), use<<<1, 8>>>(b), std::thread([=] { fill<<<1, 8>>>(b); }).join();
    if (!bad) nvtxMemPermissionsUnbind(domain, STREAM);
    fill<<<1, 8>>>(b);
  }
  if (scenario == "marked") mark_set(other, 8 - bad), use<<<1, 8>>>(other);
  if (scenario == "outside") take(pool, arena + 1020, 8);
  return cudaDeviceSynchronize();
}
