// Where an image's pixels are, and how their formats turn into colours.

// `abi::Image` writes this.
typedef const global struct {
  global uchar *pixels;
  ulong row_pitch, slice_pitch;
  int width, height, depth, layers;
  uint order, type, channels, pixel_size;
} *Image;

// Which of read_imagef, read_imagei and read_imageui is at work. A colour is held as bits in any case.
typedef enum { FLOATS, INTS, UINTS } Kind;

// The third coordinate is a slice or a layer; an image has only one of the two.
HELPER int3 last_pixel(Image image) {
  return (int3)(image->width, image->height, image->depth * image->layers) - 1;
}

HELPER bool is_inside(Image image, int3 at) {
  int3 outside = (at < 0) | (at > last_pixel(image));
  return !(outside.x | outside.y | outside.z);
}

// Coordinates outside lead just past the last pixel, so that they are reported rather than reach another row.
HELPER global uchar *pixel_address(Image image, int3 at) {
  int3 past = last_pixel(image) + (int3)(1, 0, 0);
  at = is_inside(image, at) ? at : past;
  return image->pixels + at.z * image->slice_pitch + at.y * image->row_pitch + (ulong)at.x * image->pixel_size;
}

// The stored value that stands for 1.0, in a normalised type.
HELPER float unit(uint type) {
  return type == CLK_UNORM_INT8 ? 255 : type == CLK_UNORM_INT16 ? 65535 : type == CLK_SNORM_INT8 ? 127 : 32767;
}

#define FOR_CHANNELS(image, ...) REPEAT_4(0, if (element == 0 || element < image->channels) __VA_ARGS__)

// The channels in the order of memory.
HELPER uint4 load_channels(Image image, global uchar *pixel, Kind kind) {
  uint type = image->type, size = image->pixel_size / image->channels;
  uint4 bits = 0;
  if (size == 1) { FOR_CHANNELS(image, bits[element] = pixel[element]) }
  else if (size == 2) { FOR_CHANNELS(image, bits[element] = ((global ushort *)pixel)[element]) }
  else { FOR_CHANNELS(image, bits[element] = ((global uint *)pixel)[element]) }
  uint spare = 32 - 8 * size;
  int4 extended = AS(int4, bits << spare) >> spare;
  if (kind == INTS) return AS(uint4, extended);
  if (kind == UINTS || type == CLK_FLOAT) return bits;
  if (type == CLK_HALF_FLOAT) return AS(uint4, CAST_1(float4, AS(half4, CAST_1(ushort4, bits))));
  int4 whole = type == CLK_SNORM_INT8 || type == CLK_SNORM_INT16 ? extended : AS(int4, bits);
  return AS(uint4, FMAX(CAST_1(float4, whole) / unit(type), (float4)-1));
}

HELPER void store_channels(Image image, global uchar *pixel, uint4 bits, Kind kind) {
  uint type = image->type, size = image->pixel_size / image->channels, spare = 32 - 8 * size;
  float4 real = AS(float4, bits);
  if (kind == UINTS) {
    bits = MIN(bits, (uint4)(UINT_MAX >> spare));
  } else if (kind == INTS) {
    bits = AS(uint4, MAX(MIN(AS(int4, bits), (int4)(INT_MAX >> spare)), (int4)(INT_MIN >> spare)));
  } else if (type == CLK_HALF_FLOAT) {
    bits = CAST_1(uint4, AS(ushort4, CAST_1(half4, real)));
  } else if (type != CLK_FLOAT) {
    float high = unit(type), low = type == CLK_SNORM_INT8 || type == CLK_SNORM_INT16 ? -high - 1 : 0;
    real = FMIN(FMAX(real == real ? real * high : 0, (float4)low), (float4)high);
    bits = AS(uint4, CAST_1(int4, __builtin_elementwise_roundeven(real)));
  }
  if (size == 1) { FOR_CHANNELS(image, pixel[element] = bits[element]) }
  else if (size == 2) { FOR_CHANNELS(image, ((global ushort *)pixel)[element] = bits[element]) }
  else { FOR_CHANNELS(image, ((global uint *)pixel)[element] = bits[element]) }
}

// Outside the image all channels are 0 if `bordered`, which gives each order its border colour.
HELPER uint4 load_colour(Image image, int3 at, bool bordered, Kind kind) {
  uint4 c = 0;
  if (!bordered || is_inside(image, at)) c = load_channels(image, pixel_address(image, at), kind);
  uint one = kind == FLOATS ? AS(uint, 1.0f) : 1;
  switch (image->order) {
    case CLK_RGBA: return c;
    case CLK_BGRA: return c.zyxw;
    case CLK_ARGB: return c.yzwx;
    case CLK_A: return (uint4)(0, 0, 0, c.x);
    case CLK_RA: return (uint4)(c.x, 0, 0, c.y);
    case CLK_INTENSITY: return c.xxxx;
    case CLK_LUMINANCE: return (uint4)(c.xxx, one);
    default: return (uint4)(c.xy, 0, one);
  }
}

HELPER void store_colour(Image image, int3 at, uint4 c, Kind kind) {
  switch (image->order) {
    case CLK_BGRA: c = c.zyxw; break;
    case CLK_ARGB: c = c.wxyz; break;
    case CLK_A: c = c.wwww; break;
    case CLK_RA: c = c.xwww; break;
  }
  store_channels(image, pixel_address(image, at), c, kind);
}
