// Image functions for one type of image. Sampling follows the specification's "Image Addressing and Filtering".

// AXES are filtered. SPREAD puts a call's coordinates in the order x, y, slice or layer.
#if defined T_image1d || defined T_image1d_buffer
#define AXES 1
#define COORDINATES(type) type
#define SPREAD(type, at) (type##3)(at, 0, 0)
#elif defined T_image1d_array
#define AXES 1
#define IS_ARRAY 1
#define COORDINATES(type) type##2
#define SPREAD(type, at) (type##3)(at.x, 0, at.y)
#elif defined T_image2d
#define AXES 2
#define COORDINATES(type) type##2
#define SPREAD(type, at) (type##3)(at, 0)
#else
#ifdef T_image3d
#define AXES 3
#else
#define AXES 2
#define IS_ARRAY 1
#endif
#define COORDINATES(type) type##4
#define SPREAD(type, at) at.xyz
#endif

#define IMAGE JOIN(T, _t)
#define DESCRIBED(image) AS(Image, image)
#define FOR_AXES(...) JOIN(REPEAT_, AXES)(0, __VA_ARGS__)
// A sampler's bits, as `abi::sampler` makes them.
#define ADDRESSING(sampler) ((uint)AS(ulong, sampler) & 0xe)
#define HAS(sampler, flag) ((uint)AS(ulong, sampler) & flag)

#define QUERIES(access) \
  BUILTIN int get_image_width(access IMAGE image) { return DESCRIBED(image)->width; } \
  BUILTIN int get_image_height(access IMAGE image) { return DESCRIBED(image)->height; } \
  BUILTIN int get_image_depth(access IMAGE image) { return DESCRIBED(image)->depth; } \
  BUILTIN size_t get_image_array_size(access IMAGE image) { return DESCRIBED(image)->layers; } \
  BUILTIN int get_image_channel_order(access IMAGE image) { return DESCRIBED(image)->order; } \
  BUILTIN int get_image_channel_data_type(access IMAGE image) { return DESCRIBED(image)->type; } \
  BUILTIN EXTENTS get_image_dim(access IMAGE image) { \
    EXTENTS extents = 0; \
    FOR_AXES(extents[element] = last_pixel(DESCRIBED(image))[element] + 1) \
    return extents; \
  }
#if AXES == 3
#define EXTENTS int4
#else
#define EXTENTS int2
#endif
QUERIES(read_only)
QUERIES(write_only)

HELPER int clamped(int x, int last) { return MIN(MAX(x, 0), last); }
// Saturates, unlike a cast.
HELPER int whole_below(float x) { return INSTRUCTION(int, "r", "cvt.rmi.s32.f32", "f", x); }

HELPER int3 with_layer(Image image, int3 at) {
#ifdef IS_ARRAY
  at.z = clamped(at.z, image->layers - 1);
#endif
  return at;
}

HELPER uint4 sample(Image image, sampler_t sampler, int3 at, Kind kind) {
  uint addressing = ADDRESSING(sampler);
  int3 last = last_pixel(image);
  if (addressing != CLK_ADDRESS_NONE && addressing != CLK_ADDRESS_CLAMP) {
    FOR_AXES(at[element] = clamped(at[element], last[element]))
  }
  return load_colour(image, with_layer(image, at), addressing == CLK_ADDRESS_CLAMP, kind);
}

// A coordinate in pixels, with repeats and mirror images taken out.
HELPER float in_pixels(float s, int size, sampler_t sampler) {
  if (ADDRESSING(sampler) == CLK_ADDRESS_REPEAT) s -= FLOOR(s);
  if (ADDRESSING(sampler) == CLK_ADDRESS_MIRRORED_REPEAT) s = ABS(s - 2 * __builtin_elementwise_roundeven(s / 2));
  return HAS(sampler, CLK_NORMALIZED_COORDS_TRUE) ? s * size : s;
}

HELPER int addressed(int x, int last, uint addressing, bool linear) {
  if (addressing == CLK_ADDRESS_REPEAT) x = x < 0 ? last : x > last ? 0 : x;
  // Without addressing a filter still reaches past the edge from coordinates that are inside.
  return addressing == CLK_ADDRESS_CLAMP || addressing == CLK_ADDRESS_NONE && !linear ? x : clamped(x, last);
}

HELPER uint4 sample(Image image, sampler_t sampler, float3 point, Kind kind) {
  uint addressing = ADDRESSING(sampler);
  bool linear = kind == FLOATS && HAS(sampler, CLK_FILTER_LINEAR);
  int3 last = last_pixel(image), first = 0;
  float3 share = 0;
#ifdef IS_ARRAY
  first.z = whole_below(__builtin_elementwise_roundeven(point.z));
  first = with_layer(image, first);
#endif
  FOR_AXES(
    float u = in_pixels(point[element], last[element] + 1, sampler) - (linear ? 0.5f : 0);
    first[element] = MIN(whole_below(u), INT_MAX - 1);
    share[element] = u - FLOOR(u))
  float4 sum = 0;
  _Pragma("nounroll") for (int corner = 0; corner < 1 << AXES; corner++) {
    int3 at = first;
    float weight = 1;
    FOR_AXES(
      int far = corner >> element & 1;
      at[element] = addressed(at[element] + far, last[element], addressing, linear);
      weight *= far ? share[element] : 1 - share[element])
    // A pixel that counts for nothing is not read, since it need not have been written.
    if (linear && !(weight > 0)) continue;
    uint4 colour = load_colour(image, at, addressing == CLK_ADDRESS_CLAMP, kind);
    if (!linear) return colour;
    sum = FMA((float4)weight, AS(float4, colour), sum);
  }
  return AS(uint4, sum);
}

// `held` is the 32-bit type whose bits the helpers take and give.
#define TRANSFERS(suffix, type, held, kind) \
  BUILTIN type read_image##suffix(read_only IMAGE image, COORDINATES(int) at) { \
    int3 pixel = with_layer(DESCRIBED(image), SPREAD(int, at)); \
    return CAST_1(type, AS(held, load_colour(DESCRIBED(image), pixel, false, kind))); \
  } \
  BUILTIN type read_image##suffix(read_only IMAGE image, sampler_t sampler, COORDINATES(int) at) { \
    return CAST_1(type, AS(held, sample(DESCRIBED(image), sampler, SPREAD(int, at), kind))); \
  } \
  BUILTIN type read_image##suffix(read_only IMAGE image, sampler_t sampler, COORDINATES(float) at) { \
    return CAST_1(type, AS(held, sample(DESCRIBED(image), sampler, SPREAD(float, at), kind))); \
  } \
  BUILTIN void write_image##suffix(write_only IMAGE image, COORDINATES(int) at, type colour) { \
    store_colour(DESCRIBED(image), SPREAD(int, at), AS(uint4, CAST_1(held, colour)), kind); \
  }
TRANSFERS(f, float4, float4, FLOATS)
TRANSFERS(h, half4, float4, FLOATS)
TRANSFERS(i, int4, int4, INTS)
TRANSFERS(ui, uint4, uint4, UINTS)
