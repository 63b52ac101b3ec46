SCENARIO(surfaces_in_every_shape) {
  const unsigned layered = cudaArrayLayered, cube = cudaArrayCubemap;
  const std::pair<cudaExtent, unsigned> shapes[] = {
      {{108}, 0},           {{3, 36}, 0},       {{3, 3, 12}, 0}, {{9, 0, 12}, layered},
      {{3, 3, 12}, layered}, {{3, 3, 6}, cube}, {{3, 3, 12}, cube | layered}};
  for (int shape = 0; shape < 7; shape++) {
    auto [extent, flags] = shapes[shape];
    int count = shape == 5 ? 54 : 108;
    cudaArray_t array = array_of(extent, counting(count), flags | cudaArraySurfaceLoadStore);
    auto s = surface_of(array);
    auto swap = [=] __device__(int i) -> float {
      int x = i % 3 * 4, y = i / 3 % 3, z = i / 9;
      float old, now = -i;
      switch (shape) {
        case 0: old = surf1Dread<float>(s, i * 4), surf1Dwrite(now, s, i * 4); break;
        case 1: old = surf2Dread<float>(s, x, i / 3), surf2Dwrite(now, s, x, i / 3); break;
        case 2: old = surf3Dread<float>(s, x, y, z), surf3Dwrite(now, s, x, y, z); break;
        case 3: old = surf1DLayeredread<float>(s, i % 9 * 4, z), surf1DLayeredwrite(now, s, i % 9 * 4, z); break;
        case 4: old = surf2DLayeredread<float>(s, x, y, z), surf2DLayeredwrite(now, s, x, y, z); break;
        case 5: old = surfCubemapread<float>(s, x, y, z), surfCubemapwrite(now, s, x, y, z); break;
        default: old = surfCubemapLayeredread<float>(s, x, y, z), surfCubemapLayeredwrite(now, s, x, y, z);
      }
      return old;
    };
    EXPECT(on_device<float>(count, swap) == counting(count));
    Floats written = on_device<float>(count, swap);
    for (int i = 0; i < count; i++) EXPECT(written[i] == -i);
    OK(cudaDestroySurfaceObject(s));
  }
}

SCENARIO(surface_sizes_and_boundaries) {
  cudaArray_t array = array_of<int>({5, 2}, {1, 2, 3, 4, 5, 6, 7, 8, 9, -2}, cudaArraySurfaceLoadStore);
  auto s = surface_of(array);
  EXPECT(ONE(int, surf2Dread<signed char>(s, 16, 1)) == -2 && ONE(int, surf2Dread<ushort2>(s, 16, 1).y) == 65535);
  EXPECT(ONE(int, surf2Dread<int4>(s, 0, 1).w) == 9 && ONE(long, surf2Dread<long long>(s, 8, 0)) == (4L << 32) + 3);
  EXPECT(GETS(int, 3, return surf2Dread<int>(s, i * 12 - 4, 0, cudaBoundaryModeZero)) == Ints{0, 3, 0});
  EXPECT(GETS(int, 3, return surf2Dread<int>(s, i * 12 - 4, 7, cudaBoundaryModeClamp)) == Ints{6, 8, -2});
  GETS(int, 40, surf2Dwrite(i + 20, s, i * 4 + 12, 0, cudaBoundaryModeZero); return 0);
  GETS(int, 1, surf2Dwrite(make_uchar2(1, 1), s, -8, 1, cudaBoundaryModeClamp); return 0);
  EXPECT(rows_of<int>(array, 5, 2) == Ints{1, 2, 3, 20, 21, 257, 7, 8, 9, -2});
  EXPECT(GETS(int, 1, int n; asm("suq.height.b32 %0, [%1];" : "=r"(n) : "l"(s)); return n)[0] == 2);
}

SCENARIO(surface_reductions_and_formatted_stores) {
  cudaArray_t array = array_of<int>({4}, {0, 0, 0, 0}, cudaArraySurfaceLoadStore);
  auto s = surface_of(array);
  GETS(int, 100, asm volatile("sured.b.add.1d.u32.trap [%0, {%1}], %2;" ::"l"(s), "r"(0), "r"(i));
       asm volatile("sured.b.max.1d.u32.trap [%0, {%1}], %2;" ::"l"(s), "r"(4), "r"(i - 50));
       asm volatile("sured.p.min.1d.b32.trap [%0, {%1}], %2;" ::"l"(s), "r"(2), "r"(i - 50));
       asm volatile("sured.p.or.1d.b32.zero [%0, {%1}], %2;" ::"l"(s), "r"(i + 3), "r"(i + 8)); return 0);
  EXPECT(rows_of<int>(array, 4) == Ints{4950, -1, -50, 8});
  auto fractions = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized8X2>();
  array = array_of<uchar2>({2}, {}, cudaArraySurfaceLoadStore, fractions);
  s = surface_of(array);
  GETS(int, 2, asm volatile("sust.p.1d.v2.b32.trap [%0, {%1}], {%2, %3};" ::"l"(s), "r"(i), "f"(.2f), "f"(i * 3 - 1.f));
       return 0);
  EXPECT(rows_of<unsigned char>(array, 4) == std::vector<unsigned char>{51, 0, 51, 255});
}

// None of this is a use of an unset value.
SCENARIO(unset_texels_that_decide_nothing) {
  cudaArray_t array = array_of<float2>({4}, {}, cudaArraySurfaceLoadStore);
  auto s = surface_of(array);
  GETS(int, 2, surf1Dwrite(i + 1.f, s, i * 8); return 0);
  auto t = texture_of(over(array), sampler(cudaAddressModeClamp, true));
  EXPECT(GETS(float, 3, return tex1D<float2>(t, i * .5f + .5f).x * 2) == Floats{2, 3, 4});
}
