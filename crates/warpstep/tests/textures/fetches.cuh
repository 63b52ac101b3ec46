// The guide's formulas, which remap a coordinate before they look for its texels.
struct Reference {
  int size[3], dimensions;
  Floats texels;
  cudaTextureDesc how;

  float texel(const int (&at)[3]) const {
    int index = 0;
    for (int axis = dimensions; axis--;) {
      int i = at[axis], n = size[axis], mode = how.addressMode[axis];
      if (mode == cudaAddressModeBorder && (i < 0 || i >= n)) return how.borderColor[0];
      if (mode == cudaAddressModeWrap && how.normalizedCoords) i = (i + n) % n;
      index = index * n + std::clamp(i, 0, n - 1);
    }
    return texels[index];
  }

  double at(float3 place) const {
    double weight[3] = {}, sum = 0;
    int first[3] = {};
    for (int axis = 0; axis < dimensions; axis++) {
      double x = (&place.x)[axis], whole = floor(x);
      if (how.normalizedCoords) {
        if (how.addressMode[axis] == cudaAddressModeWrap) x -= whole;
        if (how.addressMode[axis] == cudaAddressModeMirror) x = (long)whole % 2 ? 1 - (x - whole) : x - whole;
        x *= size[axis];
      }
      if (how.filterMode == cudaFilterModeLinear) x -= 0.5, weight[axis] = round((x - floor(x)) * 256) / 256;
      first[axis] = floor(x);
    }
    for (int corner = 0; corner < 8; corner++) {
      double share = 1;
      for (int axis = 0; axis < 3; axis++) share *= corner >> axis & 1 ? weight[axis] : 1 - weight[axis];
      sum += share * texel({first[0] + (corner & 1), first[1] + (corner >> 1 & 1), first[2] + (corner >> 2)});
    }
    return sum;
  }
};

// From -2 to 3 sizes, exact in a float, and never on a texel's edge or halfway between two weights.
__host__ __device__ float3 scattered(int i, float3 scale) {
  auto one = [=](unsigned salt) { return ((i * 2654435761u + salt * 40503u * i >> 9) % 40960 * 2 + 1) / 16384.f - 2; };
  return {one(1) * scale.x, one(77) * scale.y, one(901) * scale.z};
}

SCENARIO(every_mode_in_every_dimension) {
  for (int dimensions = 1; dimensions <= 3; dimensions++) {
    Reference reference = {{7, 5, 3}, dimensions};
    for (int i = 0; i < 105; i++) reference.texels.push_back(i * 37 % 101 - 30);
    cudaExtent extent = {7, dimensions > 1 ? 5u : 0, dimensions > 2 ? 3u : 0};
    cudaArray_t array = array_of(extent, reference.texels);
    for (int setting = 0; setting < 16; setting++) {
      cudaTextureDesc &how = reference.how = sampler(cudaAddressModeWrap, setting & 4, setting & 8);
      for (int axis = 0; axis < 3; axis++) how.addressMode[axis] = cudaTextureAddressMode((setting + axis) % 4);
      how.borderColor[0] = 500;
      cudaTextureObject_t t = texture_of(over(array), how);
      float3 scale = how.normalizedCoords ? float3{1, 1, 1} : float3{7, 5, 3};
      Floats got = GETS(float, 500, float3 p = scattered(i, scale);
                        return dimensions == 1   ? tex1D<float>(t, p.x)
                               : dimensions == 2 ? tex2D<float>(t, p.x, p.y)
                                                 : tex3D<float>(t, p.x, p.y, p.z));
      for (int i = 0; i < 500; i++) EXPECT(fabs(got[i] - reference.at(scattered(i, scale))) < 1e-4);
      OK(cudaDestroyTextureObject(t));
    }
    OK(cudaFreeArray(array));
  }
}

SCENARIO(weights_have_eight_bits) {
  auto t = texture_of(over(array_of<float>({2}, {0, 256})), sampler(cudaAddressModeClamp, true));
  EXPECT(ONE(float, tex1D<float>(t, 0.8f)) == 77);
  EXPECT(ONE(float, tex1D<float>(t, 1.499f)) == 256);
  EXPECT(ONE(float, tex1D<float>(t, INFINITY)) == 256 && ONE(float, tex1D<float>(t, -1e30f)) == 0);
}

SCENARIO(formats) {
  cudaTextureDesc promoting = sampler();
  promoting.readMode = cudaReadModeNormalizedFloat;
  auto bytes = over(array_of<uchar4>({1}, {{0, 51, 255, 128}}));
  auto t = texture_of(bytes);
  uchar4 plain = ONE(uchar4, tex1D<uchar4>(t, 0));
  EXPECT(plain.x == 0 && plain.y == 51 && plain.z == 255 && plain.w == 128);
  t = texture_of(bytes, promoting);
  EXPECT(ONE(float4, tex1D<float4>(t, 0)) == float4{0, 0.2f, 1, 128 / 255.f});
  auto shorts = over(array_of<short>({3}, {-32768, -5, 32767}));
  t = texture_of(shorts);
  EXPECT(GETS(int, 3, return tex1D<short>(t, i)) == Ints{-32768, -5, 32767});
  t = texture_of(shorts, promoting);
  EXPECT(GETS(float, 3, return tex1D<float>(t, i)) == Floats{-1, -5 / 32767.f, 1});
  auto fractions = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized16X1>();
  t = texture_of(over(array_of<unsigned short>({1}, {13107}, 0, fractions)), promoting);
  EXPECT(ONE(float, tex1D<float>(t, 0)) == 0.2f);
  t = texture_of(over(array_of<unsigned short>({2}, {0x3c00, 0xc100}, 0, cudaCreateChannelDescHalf())));
  EXPECT(GETS(float, 2, return tex1D<float>(t, i)) == Floats{1, -2.5});
  promoting.sRGB = 1;
  t = texture_of(bytes, promoting);
  float4 light = ONE(float4, tex1D<float4>(t, 0));
  EXPECT(fabs(light.y - 0.0331048) < 1e-6 && light.z == 1 && light.w == 128 / 255.f);
}

SCENARIO(linear_and_pitched_memory) {
  float *memory;
  size_t pitch;
  OK(cudaMallocPitch(&memory, &pitch, 12, 2));
  OK(cudaMemcpy2D(memory, pitch, counting(6, 1).data(), 12, 12, 2, cudaMemcpyHostToDevice));
  auto t = texture_of(over(memory, 3));
  EXPECT(GETS(float, 5, return tex1Dfetch<float>(t, i - 1)) == Floats{0, 1, 2, 3, 0});
  cudaResourceDesc rows = {cudaResourceTypePitch2D};
  rows.res.pitch2D = {memory, cudaCreateChannelDesc<float>(), 3, 2, pitch};
  t = texture_of(rows, sampler(cudaAddressModeClamp, true));
  EXPECT(GETS(float, 4, return tex2D<float>(t, i + .5f, 1)) == Floats{2.5, 3.5, 4.5, 4.5});
  // A texture shows what its memory holds at the launch.
  GETS(int, 1, *memory = 9; return 0);
  EXPECT(ONE(float, tex2D<float>(t, 0, 0)) == 9);
}

SCENARIO(layers_and_cubes) {
  auto smooth = sampler(cudaAddressModeClamp, true);
  auto t = texture_of(over(array_of({2, 0, 3}, counting(6), cudaArrayLayered)), smooth);
  EXPECT(GETS(float, 3, return tex1DLayered<float>(t, 1, i)) == Floats{.5, 2.5, 4.5});
  t = texture_of(over(array_of({2, 2, 3}, counting(12), cudaArrayLayered)), smooth);
  EXPECT(GETS(float, 3, return tex2DLayered<float>(t, 1, 1.5f, i)) == Floats{2.5, 6.5, 10.5});
  // The guide's table of faces, towards s > 0 and t < 0: each face's second texel.
  auto toward = [] __device__(int i) {
    const float3 all[] = {{2, 1, -1}, {-2, 1, 1}, {1, 2, -1}, {1, -2, 1}, {1, 1, 2}, {-1, 1, -2}};
    return all[i];
  };
  auto cube = over(array_of({2, 2, 6}, counting(24), cudaArrayCubemap));
  t = texture_of(cube, sampler(cudaAddressModeClamp, true, true));
  EXPECT(GETS(float, 6, float3 d = toward(i); return texCubemap<float>(t, d.x, d.y, d.z)) ==
         Floats{1, 5, 9, 13, 17, 21});
  EXPECT(ONE(float, texCubemap<float>(t, 1, .5f, .99999f)) == 0);
  cudaTextureDesc seamless = sampler(cudaAddressModeWrap, true, true);
  seamless.seamlessCubemap = 1;
  t = texture_of(cube, seamless);
  // An edge between +x and +z, and their corner with +y.
  EXPECT(ONE(float, texCubemap<float>(t, 1, .5f, .99999f)) == (0 + 17) / 2.f);
  EXPECT(fabs(ONE(float, texCubemap<float>(t, 1, 1, 1)) - (0 + 17 + 11) / 3.) < 1e-5);
  t = texture_of(over(array_of({2, 2, 12}, counting(48), cudaArrayCubemap | cudaArrayLayered)), sampler());
  EXPECT(GETS(float, 2, return texCubemapLayered<float>(t, -2, 1, 1, i)) == Floats{5, 29});
}

// Level n is all 10 n.
cudaResourceDesc pyramid(cudaExtent extent, unsigned flags = 0) {
  cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
  auto format = cudaCreateChannelDesc<float>();
  OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, extent, 99, flags));
  for (int number = 0; number < 4; number++) {
    cudaArray_t level;
    OK(cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, number));
    OK(cudaArrayGetInfo(nullptr, &extent, nullptr, level));
    EXPECT(extent.width == 8 >> number);
    upload(level, extent, Floats(384, 10 * number));
  }
  return resource;
}

SCENARIO(mipmaps) {
  cudaResourceDesc resource = pyramid({8, 4});
  cudaTextureDesc how = sampler(cudaAddressModeClamp, true, true);
  auto t = texture_of(resource, how);
  EXPECT(ONE(float, tex2DLod<float>(t, .5f, .5f, 2)) == 0);
  how.maxMipmapLevelClamp = 9;
  t = texture_of(resource, how);
  EXPECT(GETS(float, 5, return tex2DLod<float>(t, .3f, .3f, i * 1.3f - 1)) == Floats{0, 0, 20, 30, 30});
  how.mipmapFilterMode = cudaFilterModeLinear;
  t = texture_of(resource, how);
  EXPECT(ONE(float, tex2DLod<float>(t, .3f, .3f, 1.25f)) == 12.5 && ONE(float, tex2D<float>(t, .3f, .3f)) == 0);
  EXPECT(ONE(float, tex2DGrad<float>(t, .3f, .3f, {.25f, 0}, {0, 1})) == 20);
  EXPECT(ONE(float, tex2DGrad<float>(t, .3f, .3f, {0, 0}, {0, 0})) == 0);
  EXPECT(GETS(int, 3, int n; asm("txq.level.width.b32 %0, [%1], %2;" : "=r"(n) : "l"(t), "r"(i)); return n) ==
         Ints{8, 4, 2});
  cudaResourceViewDesc view = {cudaResViewFormatFloat1, 8, 4, 0, 1, 2};
  t = texture_of(resource, how, &view);
  EXPECT(GETS(float, 3, return tex2DLod<float>(t, .3f, .3f, i)) == Floats{10, 20, 20});
  t = texture_of(pyramid({8, 8, 8}), how);
  EXPECT(ONE(float, tex3DGrad<float>(t, 0, 0, 0, {0, 0, .5f}, {})) == 20);
  t = texture_of(pyramid({8, 8, 6}, cudaArrayCubemap), how);
  EXPECT(ONE(float, texCubemapGrad<float>(t, 0, 0, 2, {1, 0, 0}, {})) == 10);
  how.mipmapLevelBias = 1, how.minMipmapLevelClamp = .5f;
  t = texture_of(resource, how);
  EXPECT(GETS(float, 3, return tex2DLod<float>(t, .3f, .3f, i - 1)) == Floats{5, 10, 20});
  OK(cudaFreeMipmappedArray(resource.res.mipmap.mipmap));
}

SCENARIO(gathers_offsets_and_queries) {
  auto t = texture_of(over(array_of({5, 3}, counting(15), cudaArrayTextureGather)));
  EXPECT(ONE(float4, tex2Dgather<float4>(t, 1, 1)) == float4{5, 6, 1, 0});
  // The guide's example of a weight that rounds to 1.
  EXPECT(ONE(float4, tex2Dgather<float4>(t, 2.49805f, 1)) == float4{7, 8, 3, 2});
  EXPECT(GETS(float, 1, float4 v;
              asm("tex.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %5}], {2, -1};"
                  : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "l"(t), "r"(i + 2));
              return v.x)[0] == 9);
  EXPECT(GETS(int, 1, int2 v;
              asm("tex.2d.v2.f16x2.f32 {%0, %1}, [%2, {%3, %3}];" : "=r"(v.x), "=r"(v.y) : "l"(t), "f"(1.f));
              return v.x)[0] == 0x4600);
  EXPECT(GETS(float, 1, bool resident; float v = tex2D<float>(t, 1, 2, &resident); return resident ? v : -1)[0] == 11);
#define ASKED(what) GETS(int, 1, int n; asm("txq." what ".b32 %0, [%1];" : "=r"(n) : "l"(t)); return n)[0]
  EXPECT(ASKED("width") == 5 && ASKED("height") == 3 && ASKED("num_mipmap_levels") == 1);
  EXPECT(ASKED("normalized_coords") == 0 && ASKED("channel_data_type") == 0x10de);
  t = texture_of(over(array_of<int2>({2, 2}, {{0, 1}, {2, 3}, {4, 5}, {6, 7}})));
  int4 second = ONE(int4, tex2Dgather<int4>(t, 1, 1, 1));
  EXPECT(second.x == 5 && second.y == 7 && second.z == 3 && second.w == 1);
}

SCENARIO(lanes_use_different_textures) {
  auto a = texture_of(over(array_of<float>({2}, {1, 2})));
  auto b = texture_of(over(array_of<float4>({1}, {{7, 0, 0, 0}})));
  EXPECT(GETS(float, 4, return tex1D<float>(i % 2 ? b : a, i)) == Floats{1, 7, 2, 7});
}
