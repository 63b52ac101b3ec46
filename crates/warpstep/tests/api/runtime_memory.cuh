#include "kernels.cuh"

SCENARIO(copies) {
  // Far more than the channel holds at once.
  const int count = 1 << 20;
  Ints values = counting(count), back(count);
  int *first = upload(values), *second = upload(Ints(count));
  OK(cudaMemcpy(second, first, count * 4, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(back.data(), second, count * 4, cudaMemcpyDefault));
  EXPECT(back == values);
  OK(cudaMemcpy(back.data(), values.data() + 5, 8, cudaMemcpyHostToHost));
  OK(cudaMemcpy(first + 1, back.data(), 8, cudaMemcpyDefault));
  OK(cudaMemset(first + 3, 0x1ff, 4));
  EXPECT(download(first, 5) == Ints{0, 5, 6, -1, 4});
  GIVES(cudaErrorInvalidMemcpyDirection, cudaMemcpy(first, second, 4, (cudaMemcpyKind)9));
  void *nothing = first;
  OK(cudaMalloc(&nothing, 0));
  OK(cudaMemcpy(nothing, nullptr, 0, cudaMemcpyHostToDevice));
  OK(cudaMemset(nothing, 0, 0));
  OK(cudaFree(nothing));
  EXPECT(!nothing && size_t(first) % 256 == 0);
}

SCENARIO(pitched) {
  int *rows;
  size_t pitch;
  Ints values = counting(15), back(8);
  OK(cudaMallocPitch(&rows, &pitch, 20, 3));
  OK(cudaMemcpy2D(rows, pitch, values.data(), 20, 20, 3, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(rows + 2, pitch, 0, 4, 2));
  OK(cudaMemcpy2D(back.data(), 16, (char *)(rows + 1) + pitch, pitch, 12, 2, cudaMemcpyDeviceToHost));
  EXPECT(back == Ints{6, 0, 8, 0, 11, 12, 13, 0});
  GIVES(cudaErrorInvalidPitchValue, cudaMemcpy2D(rows, pitch, values.data(), 8, 20, 3, cudaMemcpyHostToDevice));
}

SCENARIO(volumes) {
  cudaPitchedPtr volume, copy;
  cudaExtent whole = make_cudaExtent(16, 3, 2);
  Ints values = counting(24), back(4);
  OK(cudaMalloc3D(&volume, whole));
  OK(cudaMalloc3D(&copy, whole));
  auto move = [](cudaPitchedPtr to, cudaPitchedPtr from, cudaPos start, cudaExtent extent) {
    cudaMemcpy3DParms settings = {};
    settings.dstPtr = to, settings.srcPtr = from, settings.srcPos = start;
    settings.extent = extent, settings.kind = cudaMemcpyDefault;
    OK(cudaMemcpy3D(&settings));
  };
  move(volume, make_cudaPitchedPtr(values.data(), 16, 4, 3), {}, whole);
  OK(cudaMemset3D(volume, 0, make_cudaExtent(8, 3, 1)));
  cudaMemcpy3DPeerParms peer = {};
  peer.dstPtr = copy, peer.srcPtr = volume, peer.extent = whole;
  OK(cudaMemcpy3DPeer(&peer));
  move(make_cudaPitchedPtr(back.data(), 8, 2, 1), copy, make_cudaPos(4, 2, 0), make_cudaExtent(8, 1, 2));
  EXPECT(back == Ints{0, 10, 21, 22});
}

SCENARIO(managed_and_pinned) {
  int *managed, *host = pinned(32), *mapped;
  OK(cudaMallocManaged(&managed, 128));
  for (int index = 0; index < 32; index++) managed[index] = index;
  cudaMemLocation device = {cudaMemLocationTypeDevice, 0};
  OK(cudaMemAdvise(managed, 128, cudaMemAdviseSetPreferredLocation, device));
  OK(cudaMemPrefetchAsync(managed, 128, device, 0));
  GIVES(cudaErrorInvalidValue, cudaMemPrefetchAsync(host, 128, device, 0));
  OK(cudaHostGetDevicePointer(&mapped, host, 0));
  add<<<1, 32>>>(managed, 1);
  OK(cudaMemcpyAsync(host, managed, 128, cudaMemcpyDefault));
  add<<<1, 32>>>(mapped, 10);
  OK(cudaDeviceSynchronize());
  EXPECT(Ints(managed, managed + 32) == counting(32, 1) && Ints(host, host + 32) == counting(32, 11));
  OK(cudaFree(managed));
  OK(cudaFreeHost(host));
}

SCENARIO(registered) {
  // The two halves share a page, with each other and with the rest of the heap.
  Ints values = counting(2048);
  int *low = values.data(), *high = low + 1024;
  OK(cudaHostRegister(low, 4096, cudaHostRegisterMapped));
  OK(cudaHostRegister(high, 4096, cudaHostRegisterDefault));
  GIVES(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(low + 8, 16, 0));
  GIVES(cudaErrorInvalidValue, cudaHostRegister(nullptr, 16, 0));
  add<<<1, 1024>>>(low, 5);
  OK(cudaHostUnregister(low));
  add<<<1, 1024>>>(high, 5);
  // Ordinary memory that ends where registered memory starts.
  EXPECT(download(upload(values), 1024) == counting(1024, 5));
  OK(cudaHostUnregister(high));
  EXPECT(values == counting(2048, 5));
}

SCENARIO(pointer_attributes) {
  int ordinary, *managed, *device = upload(Ints(4)), *host = pinned(4);
  OK(cudaMallocManaged(&managed, 16));
  auto is = [](int *pointer, cudaMemoryType type, bool on_device, bool on_host) {
    cudaPointerAttributes found;
    OK(cudaPointerGetAttributes(&found, pointer));
    return found.type == type && found.devicePointer == (on_device ? pointer : nullptr) &&
           found.hostPointer == (on_host ? pointer : nullptr);
  };
  EXPECT(is(device + 3, cudaMemoryTypeDevice, true, false) && is(host + 1, cudaMemoryTypeHost, true, true));
  EXPECT(is(managed, cudaMemoryTypeManaged, true, true) && is(&ordinary, cudaMemoryTypeUnregistered, false, true));
}

SCENARIO(stream_ordered) {
  cudaMemPool_t pool;
  uint64_t threshold = UINT64_MAX;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  cudaStream_t stream = new_stream();
  int *data, *flags = pinned(3);
  OK(cudaMallocAsync(&data, 4, stream));
  await<<<1, 1, 0, stream>>>(flags, data);
  OK(cudaMemcpyAsync(flags + 1, data, 4, cudaMemcpyDeviceToHost, stream));
  OK(cudaFreeAsync(data, stream));
  flags[0] = 6;
  OK(cudaStreamSynchronize(stream));
  EXPECT(flags[1] == 6);
}

SCENARIO(own_pool_and_batch) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool;
  cudaStream_t stream = new_stream();
  int *data, off = 0, reuse[2] = {1, 7};
  OK(cudaMemPoolCreate(&pool, &properties));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowOpportunistic, &off));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolReuseAllowOpportunistic, reuse));
  OK(cudaMallocFromPoolAsync(&data, 12, pool, stream));
  void *to[] = {data, data + 2};
  const void *from[] = {reuse, reuse + 1};
  size_t sizes[] = {8, 4}, first = 0;
  cudaMemcpyAttributes order = {cudaMemcpySrcAccessOrderStream};
  OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, stream));
  EXPECT(download(data, 3) == Ints{0, 7, 7});
  OK(cudaMemPoolDestroy(pool));
  GIVES(cudaErrorInvalidValue, cudaMallocFromPoolAsync(&data, 12, pool, stream));
}

__constant__ int weights[4];
__device__ int products[4];
__managed__ int factor = 2;
__global__ void weigh() { products[threadIdx.x] = weights[threadIdx.x] * factor; }

SCENARIO(symbols) {
  EXPECT(factor == 2);
  Ints values = counting(3, 1), back(2);
  OK(cudaMemcpyToSymbol(weights, values.data(), 12, 4));
  OK(cudaMemcpyToSymbol(factor, &values[2], 4));
  factor += 7;
  weigh<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(back.data(), products, 8, 8));
  int *address;
  size_t size;
  OK(cudaGetSymbolAddress((void **)&address, products));
  OK(cudaGetSymbolSize(&size, products));
  EXPECT(back == Ints{20, 30} && size == 16 && download(address, 2) == Ints{0, 10});
  GIVES(cudaErrorInvalidSymbol, cudaGetSymbolSize(&size, back[0]));
}
