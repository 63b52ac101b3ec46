// Images and samplers, on the host's side.

inline cl_mem image_of(cl_image_format format, cl_image_desc description, cl_mem_flags flags = 0, void *host = nullptr) {
  return MAKE(clCreateImage, context, flags, &format, &description, host);
}

static const cl_image_format ONE_INT{CL_R, CL_SIGNED_INT32};
static const size_t CORNER[] = {0, 0, 0};

SCENARIO(images) {
  // Rows of four pixels, five apart.
  Ints own = counting(15);
  cl_mem image = image_of(ONE_INT, {CL_MEM_OBJECT_IMAGE2D, 4, 3, 0, 0, 20}, CL_MEM_USE_HOST_PTR, own.data());
  cl_mem out = upload(Ints(6));
  cl_sampler edge = MAKE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST);
  launch(with(kernel("sample"), image, edge, out), 6);
  HOLDS(download(out) == Ints({5, 6, 7, 8, 8, 8}));

  launch(with(kernel("paint"), image), 2);
  size_t second[] = {1, 0, 0}, box[] = {2, 3, 1}, wide[] = {4, 1, 1}, pitch;
  OK(clEnqueueCopyImageToBuffer(queue, image, out, second, box, 0, NO_EVENTS));
  HOLDS(download(out) == Ints({7, 2, 6, 7, 11, 12}));
  void *mapped = MAKE(clEnqueueMapImage, queue, image, CL_TRUE, CL_MAP_READ, second, box, &pitch, nullptr, NO_EVENTS);
  HOLDS(mapped == &own[1] && own[1] == 7 && pitch == 20);
  OK(clEnqueueUnmapMemObject(queue, image, mapped, NO_EVENTS));

  SAME(clEnqueueReadImage(queue, image, CL_TRUE, second, wide, 0, 0, own.data(), NO_EVENTS), CL_INVALID_VALUE);
  SAME(clEnqueueReadImage(queue, out, CL_TRUE, CORNER, wide, 0, 0, own.data(), NO_EVENTS), CL_INVALID_MEM_OBJECT);
  cl_mem floats = image_of({CL_R, CL_FLOAT}, {CL_MEM_OBJECT_IMAGE2D, 4, 3}, CL_MEM_READ_ONLY);
  SAME(clEnqueueCopyImage(queue, image, floats, CORNER, CORNER, wide, NO_EVENTS), CL_IMAGE_FORMAT_MISMATCH);
  SAME(set(kernel("paint"), 0, floats), CL_INVALID_ARG_VALUE);
}

SCENARIO(image_shapes) {
  Ints values = counting(24), got(4);
  size_t layer_one[] = {1, 1, 0}, square[] = {2, 2, 1}, deep[] = {1, 1, 1}, column[] = {1, 2, 2};
  cl_mem rows = image_of(ONE_INT, {CL_MEM_OBJECT_IMAGE1D_ARRAY, 4, 0, 0, 3}, CL_MEM_COPY_HOST_PTR, values.data());
  OK(clEnqueueReadImage(queue, rows, CL_TRUE, layer_one, square, 0, 0, got.data(), NO_EVENTS));
  HOLDS(got == Ints({5, 6, 9, 10}));
  SAME(INFO(size_t, clGetImageInfo, rows, CL_IMAGE_ARRAY_SIZE), 3);

  cl_mem cube = image_of(ONE_INT, {CL_MEM_OBJECT_IMAGE3D, 2, 3, 4}, CL_MEM_COPY_HOST_PTR, values.data());
  OK(clEnqueueReadImage(queue, cube, CL_TRUE, deep, column, 0, 0, got.data(), NO_EVENTS));
  HOLDS(got == Ints({9, 11, 15, 17}));

  cl_image_desc over{CL_MEM_OBJECT_IMAGE1D_BUFFER, 4};
  over.buffer = upload({1, 2, 3, 4});
  size_t one[] = {1, 1, 1};
  OK(clEnqueueCopyImage(queue, cube, image_of(ONE_INT, over), deep, CORNER, one, NO_EVENTS));
  HOLDS(download(over.buffer) == Ints({9, 2, 3, 4}));
}

// The conversion rules of OpenCL C: scale, round to even, saturate.
SCENARIO(image_fills) {
  auto filled = [](cl_channel_order order, cl_channel_type type, const void *colour) {
    size_t one[] = {1, 1, 1};
    cl_uint pixel = 0;
    cl_mem image = image_of({order, type}, {CL_MEM_OBJECT_IMAGE1D, 1});
    OK(clEnqueueFillImage(queue, image, colour, CORNER, one, NO_EVENTS));
    OK(clEnqueueReadImage(queue, image, CL_TRUE, CORNER, one, 0, 0, &pixel, NO_EVENTS));
    return pixel;
  };
  float floats[] = {2.0f, 0.5f, -1.0f, 0.25f};
  int ints[] = {300, -300, -2, 5};
  SAME(filled(CL_BGRA, CL_UNORM_INT8, floats), 0x40ff8000);
  SAME(filled(CL_RGBA, CL_SNORM_INT8, floats), 0x2081407f);
  SAME(filled(CL_RGBA, CL_SIGNED_INT8, ints), 0x05fe807f);
  SAME(filled(CL_A, CL_HALF_FLOAT, floats), 0x3400);
}
