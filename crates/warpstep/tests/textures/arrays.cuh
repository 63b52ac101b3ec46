SCENARIO(array_copies) {
  cudaArray_t a = array_of({3, 4}, counting(12)), b = array_of({5, 2}, Floats(10));
  OK(cudaMemcpy2DArrayToArray(b, 4, 0, a, 4, 2, 8, 2));
  EXPECT(rows_of<float>(b, 5, 2) == Floats{0, 7, 8, 0, 0, 0, 10, 11, 0, 0});
  // These run on from one row into the next.
  OK(cudaMemcpyToArray(a, 8, 0, counting(8, 20).data(), 32, cudaMemcpyHostToDevice));
  OK(cudaMemcpyArrayToArray(b, 4, 0, a, 4, 0, 36));
  Floats read(7);
  OK(cudaMemcpyFromArray(read.data(), b, 0, 0, 28, cudaMemcpyDeviceToHost));
  EXPECT(read == Floats{0, 1, 20, 21, 22, 23, 24});
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  OK(cudaMemcpy2DToArrayAsync(a, 0, 3, read.data(), 4, 4, 1, cudaMemcpyDefault, stream));
  OK(cudaStreamSynchronize(stream));
  EXPECT(rows_of<float>(a, 3, 4) == Floats{0, 1, 20, 21, 22, 23, 24, 25, 26, 0, 10, 11});
  cudaMemcpy3DParms copy = {};
  copy.srcArray = array_of({3, 3, 3}, counting(27)), copy.srcPos = {1, 2, 1};
  copy.dstPtr = {read.data(), 12, 3, 1}, copy.dstPos = {4, 0, 0};
  copy.extent = {2, 1, 2}, copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  EXPECT(read == Floats{0, 16, 17, 21, 25, 26, 24});
}

SCENARIO(descriptions_come_back) {
  cudaArray_t array = array_of<short2>({4, 0, 3}, {}, cudaArrayLayered);
  cudaChannelFormatDesc format;
  cudaExtent extent;
  unsigned flags;
  OK(cudaArrayGetInfo(&format, &extent, &flags, array));
  EXPECT(format.y == 16 && format.z == 0 && format.f == cudaChannelFormatKindSigned && flags == cudaArrayLayered);
  EXPECT(extent.width == 4 && extent.height == 0 && extent.depth == 3);
  cudaTextureDesc how = sampler(cudaAddressModeMirror, false, true), how_back;
  cudaResourceViewDesc view = {cudaResViewFormatFloat1, 4, 0, 3, 0, 0, 1, 2}, view_back;
  cudaResourceDesc back;
  auto t = texture_of(over(array), how, &view);
  OK(cudaGetTextureObjectResourceDesc(&back, t));
  OK(cudaGetTextureObjectTextureDesc(&how_back, t));
  OK(cudaGetTextureObjectResourceViewDesc(&view_back, t));
  EXPECT(back.res.array.array == array && !memcmp(&how, &how_back, sizeof how) && view_back.lastLayer == 2);
  upload(array, extent, counting(12));
  EXPECT(ONE(float, tex1DLayered<float>(t, .3f, 0)) == 5);
  cudaDeviceProp device;
  OK(cudaGetDeviceProperties(&device, 0));
  EXPECT(device.maxTexture1D == 131072 && device.maxTexture2D[1] == 65536 && device.maxTexture3DAlt[2] == 32768);
  EXPECT(device.maxTexture2DLinear[1] == 65000 && device.maxSurfaceCubemapLayered[1] == 2046);
}

template <class F> F *driver(const char *name) {
  void *function;
  OK(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault));
  return (F *)function;
}
#define DRIVER(name, ...) OK(driver<decltype(name)>(#name)(__VA_ARGS__))

SCENARIO(through_the_driver) {
  OK(cudaSetDevice(0));
  CUarray array, row;
  CUDA_ARRAY_DESCRIPTOR shape = {2, 2, CU_AD_FORMAT_UNSIGNED_INT8, 1}, shape_back;
  DRIVER(cuArrayCreate, &array, &shape);
  DRIVER(cuArrayGetDescriptor, &shape_back, array);
  EXPECT(!memcmp(&shape, &shape_back, sizeof shape));
  unsigned char texels[] = {0, 51, 102, 255}, back[2];
  CUDA_MEMCPY2D copy = {};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = texels, copy.srcPitch = 2;
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY, copy.dstArray = array, copy.WidthInBytes = copy.Height = 2;
  DRIVER(cuMemcpy2D, &copy);
  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY};
  resource.res.array.hArray = array;
  CUDA_TEXTURE_DESC how = {}, how_back;
  CUtexObject t;
  DRIVER(cuTexObjectCreate, &t, &resource, &how, nullptr);
  EXPECT(ONE(float, tex2D<float>(t, 1, 0)) == 0.2f);
  how.flags = CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES;
  DRIVER(cuTexObjectCreate, &t, &resource, &how, nullptr);
  EXPECT(ONE(int, tex2D<unsigned char>(t, 1.2f, .7f)) == 102);
  DRIVER(cuTexObjectGetTextureDesc, &how_back, t);
  EXPECT(!memcmp(&how, &how_back, sizeof how));
  DRIVER(cuTexObjectDestroy, t);
  CUDA_ARRAY3D_DESCRIPTOR line = {4, 0, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1, CUDA_ARRAY3D_SURFACE_LDST};
  DRIVER(cuArray3DCreate, &row, &line);
  DRIVER(cuMemcpyHtoA, row, 0, texels, 4);
  resource.res.array.hArray = row;
  CUsurfObject s;
  DRIVER(cuSurfObjectCreate, &s, &resource);
  GETS(int, 1, surf1Dwrite((unsigned char)9, s, 2); return 0);
  DRIVER(cuMemcpyAtoH, back, row, 1, 2);
  EXPECT(back[0] == 51 && back[1] == 9);
  DRIVER(cuSurfObjectDestroy, s);
  DRIVER(cuArrayDestroy, row);
}

SCENARIO(wrong_calls) {
  cudaArray_t array;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>(), three = {32, 32, 32, 0, cudaChannelFormatKindFloat};
  GIVES(cudaErrorInvalidChannelDescriptor, cudaMallocArray(&array, &three, 4));
  for (cudaExtent extent : {cudaExtent{0}, {131073}, {4, 0, 4}, {4, 65537}, {-1ul, -1ul, -1ul}})
    GIVES(cudaErrorInvalidValue, cudaMalloc3DArray(&array, &format, extent));
  GIVES(cudaErrorInvalidValue, cudaMalloc3DArray(&array, &format, {4, 5, 6}, cudaArrayCubemap));
  GIVES(cudaErrorInvalidValue, cudaMalloc3DArray(&array, &format, {4, 4, 0}, cudaArrayLayered));
  GIVES(cudaErrorMemoryAllocation, cudaMalloc3DArray(&array, &format, {16384, 16384, 16384}));
  OK(cudaMallocArray(&array, &format, 3, 2));
  int host[8] = {}, *memory;
  GIVES(cudaErrorInvalidValue, cudaMemcpy2DToArray(array, 0, 0, host, 16, 16, 1, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidValue, cudaMemcpyToArray(array, 4, 1, host, 12, cudaMemcpyHostToDevice));
  cudaTextureObject_t t;
  cudaResourceDesc resource = over(array);
  cudaTextureDesc smooth = sampler(cudaAddressModeClamp, true), plain = sampler();
  GIVES(cudaErrorInvalidFilterSetting, cudaCreateTextureObject(&t, &resource, &smooth, nullptr));
  t = texture_of(resource);
  GIVES(cudaErrorInvalidValue, cudaDestroySurfaceObject(t));
  OK(cudaDestroyTextureObject(t));
  GIVES(cudaErrorInvalidValue, cudaDestroyTextureObject(t));
  OK(cudaFreeArray(array));
  GIVES(cudaErrorInvalidResourceHandle, cudaFreeArray(array));
  OK(cudaMalloc(&memory, 64));
  resource = over(memory + 1, 4);
  GIVES(cudaErrorInvalidValue, cudaCreateTextureObject(&t, &resource, &plain, nullptr));
  OK(cudaMallocArray(&array, &format, 3, 2));
  OK(cudaDeviceReset());
  GIVES(cudaErrorInvalidResourceHandle, cudaGetChannelDesc(&format, array));
}

SCENARIO(a_graph_fills_an_array_at_each_launch) {
  cudaArray_t array = array_of<float>({4, 1}, {});
  auto t = texture_of(over(array));
  float *pinned;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  OK(cudaMallocHost(&pinned, 16));
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMemcpy2DToArrayAsync(array, 0, 0, pinned, 16, 16, 1, cudaMemcpyDefault, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&runnable, graph));
  for (float first : {0, 10}) {
    memcpy(pinned, counting(4, first).data(), 16);
    OK(cudaGraphLaunch(runnable, stream));
    EXPECT(GETS(float, 4, return tex2D<float>(t, i, 0)) == counting(4, first));
  }
}
