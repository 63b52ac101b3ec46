// Images: every format that the device lists, and every sampler on every type of image.
#pragma once
#include <array>

#include "elementwise.h"

struct Channel {
  Type stored;
  // What stands for 1.0, or 0 if the type is not normalised.
  Real unit;
};

inline const std::map<cl_uint, Channel> CHANNELS = {
    {CL_SNORM_INT8, {INTEGERS[0], 127}},    {CL_UNORM_INT8, {INTEGERS[1], 255}},     {CL_SNORM_INT16, {INTEGERS[2], 32767}},
    {CL_UNORM_INT16, {INTEGERS[3], 65535}}, {CL_SIGNED_INT8, {INTEGERS[0], 0}},      {CL_UNSIGNED_INT8, {INTEGERS[1], 0}},
    {CL_SIGNED_INT16, {INTEGERS[2], 0}},    {CL_UNSIGNED_INT16, {INTEGERS[3], 0}},   {CL_SIGNED_INT32, {INTEGERS[4], 0}},
    {CL_UNSIGNED_INT32, {INTEGERS[5], 0}},  {CL_HALF_FLOAT, {HALF, 0}},              {CL_FLOAT, {FLOAT, 0}}};

// The stored channel that gives each of red, green, blue and alpha, or a dash.
inline const std::map<cl_uint, std::string> ORDERS = {
    {CL_R, "0---"},    {CL_A, "---0"},    {CL_RG, "01--"},        {CL_RA, "0--1"},       {CL_RGBA, "0123"},
    {CL_BGRA, "2103"}, {CL_ARGB, "1230"}, {CL_INTENSITY, "0000"}, {CL_LUMINANCE, "000-"}};

inline void image_formats() {
  cl_program program = build(R"(
    #define KERNELS(suffix, T) \
      kernel void write_##T(write_only image2d_t image, global T##4 *colours) { \
        int i = get_global_id(0); write_image##suffix(image, (int2)(i % 8, i / 8), colours[i]); } \
      kernel void read_##T(read_only image2d_t image, global T##4 *colours) { \
        int i = get_global_id(0); colours[i] = read_image##suffix(image, (int2)(i % 8, i / 8)); }
    KERNELS(f, float) KERNELS(i, int) KERNELS(ui, uint))");
  std::vector<cl_image_format> formats(500);
  cl_uint count;
  CHECK(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D, 500, formats.data(), &count));
  formats.resize(count);
  EXPECT(count >= 11, "there are only %u formats", count);
  for (cl_image_format format : formats) {
    auto [stored, unit] = CHANNELS.at(format.image_channel_data_type);
    const std::string &order = ORDERS.at(format.image_channel_order);
    const Type &t = unit || stored.digits ? FLOAT : integer(32, stored.is_signed);
    int channels = *std::max_element(order.begin(), order.end()) - '0' + 1;
    std::vector<Real> colours = t.edges();
    while (colours.size() < 4 * 64) colours.push_back(t.random());
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 8, 8};
    Memory image(CREATE(clCreateImage, context, 0, &format, &shape, nullptr)), in(t.pack(colours)), out(in.size);
    launch(program, "write_" + t.name, {image, in}, {64});
    launch(program, "read_" + t.name, {image, out}, {64});
    Bytes pixels(64 * channels * stored.bits / 8), back = out.read<unsigned char>();
    size_t origin[3] = {}, region[] = {8, 8, 1};
    CHECK(clEnqueueReadImage(queue, image.handle, CL_TRUE, origin, region, 0, 0, pixels.data(), 0, nullptr, nullptr));
    for (int i = 0; i < 4 * 64; i++) {
      Real read = i % 4 == 3;
      if (char channel = order[i % 4]; channel != '-') {
        Real x = colours[i / 4 * 4 + order.find(channel)], got = stored.unpack(pixels, i / 4 * channels + channel - '0');
        Real kept = stored.digits ? stored.rounded(x) : stored.saturated(unit ? rintl(FLOAT.rounded(x * unit)) : x);
        EXPECT(error_in_ulps(stored, got, kept, true) == 0, "format %x %x stores %Lg as %Lg, not %Lg",
               format.image_channel_order, format.image_channel_data_type, x, got, kept);
        read = unit ? fmaxl(got / unit, -1) : got;
      }
      EXPECT(error_in_ulps(t, t.unpack(back, i), read, false) <= 1.5, "format %x %x reads %Lg, not %Lg",
             format.image_channel_order, format.image_channel_data_type, t.unpack(back, i), read);
    }
  }
}

// The specification's "Image Addressing and Filtering" along one axis: pixels with their weights.
inline std::vector<std::pair<int, Real>> taps(Real s, int size, bool normalized, cl_uint addressing, bool linear) {
  if (addressing == CL_ADDRESS_REPEAT) s -= floorl(s);
  if (addressing == CL_ADDRESS_MIRRORED_REPEAT) s = fabsl(s - 2 * rintl(s / 2));
  Real u = s * (normalized ? size : 1) - (linear ? 0.5 : 0), share = linear ? u - floorl(u) : 0;
  std::vector<std::pair<int, Real>> found = {{floorl(u), 1 - share}, {floorl(u) + 1, share}};
  for (auto &[at, weight] : found) {
    if (addressing == CL_ADDRESS_REPEAT) at = (at + size) % size;
    else if (addressing != CL_ADDRESS_CLAMP) at = std::clamp(at, 0, size - 1);
  }
  return found;
}

inline void image_sampling() {
  struct Kind { std::string name; cl_uint type; int axes; bool layered; const char *part; };
  for (Kind kind : {Kind{"image1d_t", CL_MEM_OBJECT_IMAGE1D, 1, false, "x"},
                    {"image1d_array_t", CL_MEM_OBJECT_IMAGE1D_ARRAY, 1, true, "xy"},
                    {"image2d_t", CL_MEM_OBJECT_IMAGE2D, 2, false, "xy"},
                    {"image2d_array_t", CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, true, "xyzw"},
                    {"image3d_t", CL_MEM_OBJECT_IMAGE3D, 3, false, "xyzw"}}) {
    cl_program program = build(R"(
      #pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
      kernel void fill(write_only IMAGE image) {
        int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
        write_imagef(image, at.PART, (float4)(1 + at.x * at.x + 20 * at.y + 100 * at.z));
      }
      constant sampler_t BORDERED = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
      kernel void sample(read_only IMAGE image, sampler_t sampler, global float4 *points, global float2 *out) {
        float4 at = points[get_global_id(0)];
        out[get_global_id(0)] = (float2)(read_imagef(image, sampler, at.PART).x,
                                         read_imagef(image, BORDERED, convert_int4_rtn(at).PART).x);
      })", "-DIMAGE=" + kind.name + " -DPART=" + kind.part);
    size_t used = kind.axes + kind.layered, size[] = {5, used > 1 ? 3u : 1u, used > 2 ? 4u : 1u};
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {kind.type, size[0], size[1], size[2], size[used - 1]};
    Memory image(CREATE(clCreateImage, context, 0, &format, &shape, nullptr));
    launch(program, "fill", {image}, {size, size + 3});
    // Multiples of 1/32 keep the arithmetic exact.
    std::vector<float> points(4 * 256);
    for (float &s : points) s = rintl(random_unit() * (random_bits() % 2 ? 40 : 200)) / 32;
    Memory in(points), out(256 * 8);
    auto host = [&](float *point, bool normalized, cl_uint addressing, bool linear, Rounding layer) {
      std::vector<std::pair<int, Real>> along[3];
      for (int n = 0; n < 3; n++) {
        if (n < kind.axes) along[n] = taps(point[n], size[n], normalized, addressing, linear);
        else along[n] = {{std::clamp<int>(layer(point[n]), 0, size[n] - 1), 1}};
      }
      Real sum = 0;
      for (auto [x, a] : along[0]) for (auto [y, b] : along[1]) for (auto [z, c] : along[2])
        if (size_t(x) < size[0] && size_t(y) < size[1] && size_t(z) < size[2]) sum += a * b * c * (1 + x * x + 20 * y + 100 * z);
      return sum;
    };
    for (cl_uint addressing = CL_ADDRESS_CLAMP_TO_EDGE; addressing <= CL_ADDRESS_MIRRORED_REPEAT; addressing++)
      for (bool linear : {false, true})
        for (bool normalized : {false, true}) {
          if (!normalized && addressing >= CL_ADDRESS_REPEAT) continue;
          cl_sampler sampler = CREATE(clCreateSampler, context, normalized, addressing, CL_FILTER_NEAREST + linear);
          launch(program, "sample", {image, {sizeof sampler, &sampler}, in, out}, {256});
          auto got = out.read<float>();
          for (int i = 0; i < 256; i++) {
            EXPECT_EQUAL(got[2 * i], host(&points[4 * i], normalized, addressing, linear, rintl));
            EXPECT_EQUAL(got[2 * i + 1], host(&points[4 * i], false, CL_ADDRESS_CLAMP, false, floorl));
          }
          clReleaseSampler(sampler);
        }
  }
}
