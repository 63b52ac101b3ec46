// Several devices, pools and virtual memory. It runs with three devices.
#include "building.cuh"

__device__ int own = 7;
__managed__ int common = 100;
__global__ void count_both() { own++, common++; }

const size_t MIB = 1 << 20, GRANULE = 2 * MIB;

inline int *upload_to(int device, const Ints &values) {
  OK(cudaSetDevice(device));
  return upload(values);
}

SCENARIO(listing) {
  int count = -1;
  cudaError_t error = cudaGetDeviceCount(&count);
  EXPECT(error == (count ? cudaSuccess : cudaErrorNoDevice));
  for (int device = 0, found; device < count; device++) {
    cudaDeviceProp properties;
    char bus[16];
    OK(cudaGetDeviceProperties(&properties, device));
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, device));
    OK(cudaDeviceGetByPCIBusId(&found, bus));
    EXPECT(found == device);
    printf("%d%c ", properties.pciBusID, properties.uuid.bytes[15]);
  }
}

SCENARIO(each_device_has_its_own) {
  int current, value;
  for (int device = 0; device < 3; device++) {
    OK(cudaSetDevice(device));
    for (int round = 0; round <= device; round++) count_both<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&value, own, 4));
    EXPECT(value == 8 + device);
  }
  EXPECT(common == 106);
  GIVES(cudaErrorInvalidDevice, cudaSetDevice(3));
  std::thread([&] { OK(cudaGetDevice(&current)); }).join();
  EXPECT(current == 0);

  void *large[3];
  size_t free, total;
  cudaPointerAttributes attributes;
  for (int device : {0, 1}) {
    OK(cudaSetDevice(device));
    OK(cudaMalloc(&large[device], 30ul << 30));
  }
  GIVES(cudaErrorMemoryAllocation, cudaMalloc(&large[2], 30ul << 30));
  OK(cudaPointerGetAttributes(&attributes, large[1]));
  OK(cudaDeviceReset());
  OK(cudaGetDevice(&current));
  OK(cudaMemGetInfo(&free, &total));
  EXPECT(attributes.device == 1 && current == 1 && total - free < MIB && common == 106);

  cudaStream_t stream = new_stream();
  cudaEvent_t there, here;
  OK(cudaEventCreate(&there));
  OK(cudaEventRecord(there, stream));
  OK(cudaSetDevice(2));
  OK(cudaStreamGetDevice(stream, &current));
  EXPECT(current == 1);
  count_both<<<1, 1, 0, stream>>>();
  GIVES(cudaErrorInvalidResourceHandle, cudaGetLastError());
  OK(cudaEventCreate(&here));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventRecord(here, stream));
  OK(cudaEventRecord(here));
  float time;
  GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&time, there, here));
}

// A blocking copy between devices waits for both, so there is no race here.
SCENARIO(peer_copies) {
  int *near = upload_to(0, Ints(4)), *far = upload_to(1, Ints(4)), can;
  OK(cudaDeviceCanAccessPeer(&can, 0, 1));
  EXPECT(can);
  put<<<1, 4>>>(far, 5);
  OK(cudaSetDevice(0));
  OK(cudaMemcpyPeer(near, 0, far, 1, 16));
  scale<<<1, 4>>>(near, 2);
  OK(cudaMemcpy(far, near, 16, cudaMemcpyDefault));
  OK(cudaSetDevice(1));
  add<<<1, 4>>>(far, 1);
  EXPECT(download(far, 4) == Ints(4, 11));
  GIVES(cudaErrorInvalidDevice, cudaMemcpyPeer(near, 0, far, 3, 16));
  GIVES(cudaErrorPeerAccessNotEnabled, cudaDeviceDisablePeerAccess(0));
  GIVES(cudaErrorInvalidDevice, cudaDeviceEnablePeerAccess(1, 0));
  OK(cudaDeviceEnablePeerAccess(0, 0));
  GIVES(cudaErrorPeerAccessAlreadyEnabled, cudaDeviceEnablePeerAccess(0, 0));
}

SCENARIO(a_graph_across_devices) {
  int *far = upload_to(1, {3});
  cudaStream_t there = new_stream();
  int *near = upload_to(0, {0});
  cudaStream_t here = new_stream();
  run(instantiate(captured(here, [&] {
    order(here, there);
    OK(cudaSetDevice(1));
    scale<<<1, 1, 0, there>>>(far, 2);
    order(there, here);
    OK(cudaSetDevice(0));
    OK(cudaMemcpyPeerAsync(near, 0, far, 1, 4, here));
    add<<<1, 1, 0, here>>>(near, 1);
  })));
  EXPECT(download(near, 1)[0] == 7);
}

SCENARIO(bug_no_peer_access) {
  int *data = upload_to(0, Ints(4));
  // Access goes one way.
  OK(cudaDeviceEnablePeerAccess(1, 0));
  OK(cudaSetDevice(1));
  if (fixed()) OK(cudaDeviceEnablePeerAccess(0, 0));
  put<<<1, 4>>>(data, 1);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  OK(cudaSetDevice(0));
  OK(cudaDeviceSynchronize());
}

SCENARIO(bug_race_across_devices) {
  int *result = upload_to(1, Ints(4));
  OK(cudaDeviceEnablePeerAccess(0, 0));
  cudaStream_t there = new_stream();
  int *data = upload_to(0, Ints(4));
  put<<<1, 4>>>(data, 1);
  if (fixed()) order(0, there);
  OK(cudaSetDevice(1));
  get<<<1, 4, 0, there>>>(result, data);
}

inline cudaMemPool_t new_pool(size_t limit = 0, cudaMemLocationType where = cudaMemLocationTypeDevice) {
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned};
  properties.location.type = where;
  properties.maxSize = limit;
  cudaMemPool_t pool;
  OK(cudaMemPoolCreate(&pool, &properties));
  return pool;
}

SCENARIO(pool_statistics) {
  cudaMemPool_t pool = new_pool(64 * MIB);
  auto read = [&](cudaMemPoolAttr attribute) {
    size_t value;
    OK(cudaMemPoolGetAttribute(pool, attribute, &value));
    return value;
  };
  size_t all = SIZE_MAX, zero = 0;
  void *first, *second, *third;
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
  OK(cudaDeviceSetMemPool(0, pool));
  GIVES(cudaErrorInvalidValue, cudaDeviceSetMemPool(1, pool));
  OK(cudaMallocAsync(&first, 32 * MIB, 0));
  OK(cudaMallocFromPoolAsync(&second, 16 * MIB, pool, 0));
  GIVES(cudaErrorMemoryAllocation, cudaMallocAsync(&third, 32 * MIB, 0));
  OK(cudaFreeAsync(first, 0));
  OK(cudaDeviceSynchronize());
  EXPECT(read(cudaMemPoolAttrUsedMemCurrent) == 16 * MIB && read(cudaMemPoolAttrUsedMemHigh) == 48 * MIB);
  EXPECT(read(cudaMemPoolAttrReservedMemCurrent) >= 48 * MIB);
  OK(cudaFree(second));
  OK(cudaMemPoolTrimTo(pool, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero));
  EXPECT(read(cudaMemPoolAttrReservedMemCurrent) == 0 && read(cudaMemPoolAttrUsedMemHigh) == 0);

  // The host can use its pool's memory until the free has had its turn.
  static int *host, seen;
  OK(cudaMallocFromPoolAsync(&host, 4, new_pool(0, cudaMemLocationTypeHost), 0));
  put<<<1, 1>>>(host, 6);
  OK(cudaLaunchHostFunc(0, [](void *) { seen = *host; }, nullptr));
  OK(cudaFreeAsync(host, 0));
  OK(cudaDeviceSynchronize());
  EXPECT(seen == 6);
}

SCENARIO(bug_pool_without_access) {
  cudaMemPool_t pool = new_pool();
  int *data;
  OK(cudaMallocFromPoolAsync(&data, 16, pool, 0));
  OK(cudaDeviceSynchronize());
  OK(cudaSetDevice(1));
  OK(cudaDeviceEnablePeerAccess(0, 0));
  cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, {1}}, cudaMemAccessFlagsProtReadWrite};
  if (fixed()) OK(cudaMemPoolSetAccess(pool, &access, 1));
  put<<<1, 4>>>(data, 1);
}

SCENARIO(bug_pool_overrun) {
  int *data, *next;
  OK(cudaMallocAsync(&data, 16, 0));  // @pooled
  OK(cudaMallocAsync(&next, 16, 0));
  put<<<1, fixed() ? 4 : 5>>>(data, 1);
}

SCENARIO(bug_pool_after_free) {
  int *data, *next;
  OK(cudaMallocAsync(&data, 16, 0));
  OK(cudaFreeAsync(data, 0));  // @returned
  OK(cudaMallocAsync(&next, 16, 0));
  put<<<1, 4>>>(fixed() ? next : data, 1);
}

inline CUmemGenericAllocationHandle create(size_t size) {
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle;
  size_t granularity;
  OK(DRIVER(cuInit)(0));
  OK(DRIVER(cuMemGetAllocationGranularity)(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  EXPECT(GRANULE % granularity == 0);
  OK(DRIVER(cuMemCreate)(&handle, size, &properties, 0));
  return handle;
}

inline CUdeviceptr reserve(size_t size, CUdeviceptr wish = 0) {
  CUdeviceptr start;
  OK(cudaFree(nullptr));
  OK(DRIVER(cuMemAddressReserve)(&start, size, 0, wish, 0));
  return start;
}

inline int *map(CUdeviceptr at, CUmemGenericAllocationHandle handle,
                CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE}, flags};
  OK(DRIVER(cuMemMap)(at, GRANULE, 0, handle, 0));
  if (flags) OK(DRIVER(cuMemSetAccess)(at, GRANULE, &access, 1));
  return (int *)at;
}

SCENARIO(a_range_grows) {
  const int WORDS = GRANULE / 4;
  CUdeviceptr start = reserve(2 * GRANULE);
  CUmemGenericAllocationHandle handles[] = {create(GRANULE), create(GRANULE), create(GRANULE)};
  int *data = map(start, handles[0]), *seam = data + WORDS - 2;
  GIVES(CUDA_ERROR_INVALID_VALUE, DRIVER(cuMemMap)(start, GRANULE, 0, handles[1], 0));
  GIVES(CUDA_ERROR_INVALID_VALUE, DRIVER(cuMemMap)(start + 2 * GRANULE, GRANULE, 0, handles[1], 0));
  map(start + GRANULE, handles[1]);
  EXPECT(reserve(GRANULE, start + 2 * GRANULE) == start + 2 * GRANULE);
  map(start + 2 * GRANULE, handles[2]);
  for (auto handle : handles) OK(DRIVER(cuMemRelease)(handle));

  OK(cudaMemset(data, 0, 3 * GRANULE));
  OK(cudaMemcpy(seam, counting(4).data(), 16, cudaMemcpyHostToDevice));
  add<<<1, 4>>>(seam, 10);
  OK(cudaMemcpy(seam + WORDS - 1, seam, 16, cudaMemcpyDeviceToDevice));
  EXPECT(download(seam + WORDS - 2, 6) == Ints({0, 10, 11, 12, 13, 0}));

  size_t before, after, total;
  GIVES(CUDA_ERROR_INVALID_VALUE, DRIVER(cuMemAddressFree)(start, 2 * GRANULE));
  GIVES(CUDA_ERROR_INVALID_VALUE, DRIVER(cuMemUnmap)(start, MIB));
  OK(cudaMemGetInfo(&before, &total));
  OK(DRIVER(cuMemUnmap)(start, 3 * GRANULE));
  OK(cudaMemGetInfo(&after, &total));
  EXPECT(after - before == 3 * GRANULE);
  OK(DRIVER(cuMemAddressFree)(start, 2 * GRANULE));
}

SCENARIO(mapped_twice) {
  CUdeviceptr start = reserve(2 * GRANULE);
  CUmemGenericAllocationHandle handle = create(GRANULE), same;
  int *first = map(start, handle), *second = map(start + GRANULE, handle);
  put<<<1, 4>>>(first, 3);
  scale<<<1, 4>>>(second, 2);
  EXPECT(download(first, 4) == Ints(4, 6));
  OK(DRIVER(cuMemRetainAllocationHandle)(&same, second + 5));
  OK(DRIVER(cuMemRelease)(handle));
  OK(DRIVER(cuMemUnmap)(start, 2 * GRANULE));
  EXPECT(download(map(start + GRANULE, same, CU_MEM_ACCESS_FLAGS_PROT_READ), 4) == Ints(4, 6));
}

SCENARIO(bug_past_the_mapping) {
  CUdeviceptr start = reserve(2 * GRANULE);  // @reserved
  int *data = map(start, create(GRANULE));
  if (fixed()) map(start + GRANULE, create(GRANULE));
  put<<<1, 4>>>(data + GRANULE / 4 - 2, 1);
}

SCENARIO(bug_copy_past_the_mapping) {
  int *data = map(reserve(2 * GRANULE), create(GRANULE));
  cudaMemset(data, 0, GRANULE + !fixed());  // @filled
}

SCENARIO(bug_access_not_set) {
  put<<<1, 4>>>(map(reserve(GRANULE), create(GRANULE), CUmemAccess_flags(fixed() ? 3 : 0)), 1);
}

SCENARIO(bug_read_only_mapping) {
  put<<<1, 4>>>(map(reserve(GRANULE), create(GRANULE), CUmemAccess_flags(fixed() ? 3 : 1)), 1);
}

SCENARIO(bug_unmapped) {
  CUdeviceptr start = reserve(GRANULE);
  int *data = map(start, create(GRANULE));
  OK(DRIVER(cuMemUnmap)(start, GRANULE));  // @unmapped
  if (fixed()) map(start, create(GRANULE));
  put<<<1, 4>>>(data, 1);
}

SCENARIO(streams_wait_for_words) {
  cudaStream_t waiting = new_stream(), writing = new_stream();
  int *data = upload({0}), *flag = upload({-2});
  OK(DRIVER(cuStreamWaitValue32)(waiting, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
  scale<<<1, 1, 0, waiting>>>(data, 2);
  GIVES(cudaErrorNotReady, cudaStreamQuery(waiting));
  put<<<1, 1, 0, writing>>>(data, 4);
  OK(DRIVER(cuStreamWriteValue32)(writing, (CUdeviceptr)flag, 2, 0));
  OK(cudaStreamSynchronize(waiting));
  EXPECT(download(data, 1)[0] == 8);
}

SCENARIO(bug_endless_wait) {
  OK(DRIVER(cuStreamWaitValue32)(nullptr, (CUdeviceptr)upload({fixed()}), 1, CU_STREAM_WAIT_VALUE_EQ));  // @waits
  cudaDeviceSynchronize();
}

SCENARIO(hints_are_read_back) {
  char *data;
  OK(cudaMallocManaged(&data, 2 * MIB));
  auto read = [&](cudaMemRangeAttribute attribute, size_t size) {
    int value;
    OK(cudaMemRangeGetAttribute(&value, 4, attribute, data, size));
    return value;
  };
  cudaMemLocation second = {cudaMemLocationTypeDevice, {1}};
  OK(cudaMemAdvise(data, 2 * MIB, cudaMemAdviseSetReadMostly, second));
  OK(cudaMemAdvise(data + MIB, MIB, cudaMemAdviseUnsetReadMostly, second));
  OK(cudaMemAdvise(data, MIB, cudaMemAdviseSetAccessedBy, second));
  OK(cudaMemPrefetchAsync(data, MIB, second, 0));
  EXPECT(read(cudaMemRangeAttributeReadMostly, MIB) && !read(cudaMemRangeAttributeReadMostly, 2 * MIB));
  EXPECT(read(cudaMemRangeAttributeLastPrefetchLocation, MIB) == 1 && read(cudaMemRangeAttributeAccessedBy, 1) == 1);
  EXPECT(read(cudaMemRangeAttributePreferredLocation, MIB) == cudaInvalidDeviceId);

  cudaStream_t from = new_stream(), to = new_stream();
  cudaStreamAttrValue value = {}, copied;
  value.accessPolicyWindow.num_bytes = MIB;
  OK(cudaStreamSetAttribute(from, cudaStreamAttributeAccessPolicyWindow, &value));
  OK(cudaStreamCopyAttributes(to, from));
  OK(cudaStreamGetAttribute(to, cudaStreamAttributeAccessPolicyWindow, &copied));
  EXPECT(copied.accessPolicyWindow.num_bytes == MIB);
}
