// Buffers. The error codes are those of the OpenCL 3.0 API, section 5.2.

SCENARIO(buffers) {
  cl_mem buffer = upload(counting(128)), part = part_of(buffer, 32, 32);
  launch(with(kernel("affine"), part, 2, 0), 32);
  int pattern[2] = {-1, -2};
  OK(clEnqueueFillBuffer(queue, buffer, pattern, sizeof pattern, 8, 16, NO_EVENTS));
  OK(clEnqueueCopyBuffer(queue, part, buffer, 0, 400, 8, NO_EVENTS));
  Ints wanted = counting(128);
  for (int i = 32; i < 64; i++) wanted[i] *= 2;
  wanted[2] = wanted[4] = -1, wanted[3] = wanted[5] = -2, wanted[100] = 64, wanted[101] = 66;
  HOLDS(download(buffer) == wanted);
  SAME(INFO(size_t, clGetMemObjectInfo, part, CL_MEM_OFFSET), 128);
  SAME(INFO(cl_mem, clGetMemObjectInfo, part, CL_MEM_ASSOCIATED_MEMOBJECT), buffer);

  cl_buffer_region odd{4, 4}, outside{512, 4}, start{0, 4};
  REFUSED(CL_MISALIGNED_SUB_BUFFER_OFFSET, clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &odd);
  REFUSED(CL_INVALID_VALUE, clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &outside);
  REFUSED(CL_INVALID_MEM_OBJECT, clCreateSubBuffer, part, 0, CL_BUFFER_CREATE_TYPE_REGION, &start);
  cl_mem guarded = upload({1}, CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS);
  REFUSED(CL_INVALID_VALUE, clCreateSubBuffer, guarded, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &start);
  SAME(clEnqueueReadBuffer(queue, guarded, CL_TRUE, 0, 4, pattern, NO_EVENTS), CL_INVALID_OPERATION);
  SAME(clEnqueueReadBuffer(queue, part, CL_TRUE, 124, 8, pattern, NO_EVENTS), CL_INVALID_VALUE);
  SAME(clEnqueueCopyBuffer(queue, part, buffer, 0, 132, 8, NO_EVENTS), CL_MEM_COPY_OVERLAP);
  SAME(clEnqueueFillBuffer(queue, buffer, pattern, 8, 4, 8, NO_EVENTS), CL_INVALID_VALUE);
  REFUSED(CL_INVALID_BUFFER_SIZE, clCreateBuffer, context, 0, 0, nullptr);
  REFUSED(CL_INVALID_HOST_PTR, clCreateBuffer, context, 0, 4, pattern);
}

SCENARIO(rectangles) {
  cl_mem buffer = upload(counting(64));
  size_t zero[] = {0, 0, 0}, inside[] = {4, 1, 1}, right[] = {8, 0, 0}, shifted[] = {4, 0, 0}, box[] = {8, 2, 2};
  Ints got(8);
  OK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, inside, zero, box, 16, 64, 0, 0, got.data(), NO_EVENTS));
  HOLDS(got == Ints({21, 22, 25, 26, 37, 38, 41, 42}));
  // Interleaved rows don't overlap.
  OK(clEnqueueCopyBufferRect(queue, buffer, buffer, zero, right, box, 16, 64, 16, 64, NO_EVENTS));
  SAME(clEnqueueCopyBufferRect(queue, buffer, buffer, zero, shifted, box, 16, 64, 16, 64, NO_EVENTS), CL_MEM_COPY_OVERLAP);
  OK(clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, zero, zero, box, 16, 64, 0, 0, got.data(), NO_EVENTS));
  got = download(buffer);
  HOLDS(Ints(got.begin(), got.begin() + 9) == Ints({21, 22, 0, 1, 25, 26, 4, 5, 8}));
  SAME(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, zero, zero, box, 4, 0, 0, 0, got.data(), NO_EVENTS), CL_INVALID_VALUE);
}

SCENARIO(mapping) {
  Ints own = counting(64);
  cl_mem buffer = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 256, own.data());
  launch(with(kernel("affine"), buffer, 1, 100), 64);
  int *mapped = map(buffer, CL_MAP_READ | CL_MAP_WRITE, 8, 8);
  SAME(mapped, &own[8]);
  SAME(mapped[1], 109);
  SAME(INFO(cl_uint, clGetMemObjectInfo, buffer, CL_MEM_MAP_COUNT), 1);
  mapped[2] = -5;
  SAME(clEnqueueUnmapMemObject(queue, buffer, mapped + 1, NO_EVENTS), CL_INVALID_VALUE);
  OK(clEnqueueUnmapMemObject(queue, buffer, mapped, NO_EVENTS));
  SAME(download(buffer)[10], -5);

  // A kernel may read what is mapped for reading, and use the rest of a buffer that is mapped in part.
  cl_mem from = upload(counting(64)), to = upload(Ints(64));
  int *source = map(from, CL_MAP_READ, 0, 64), *tail = map(to, CL_MAP_WRITE_INVALIDATE_REGION, 32, 32);
  launch(with(kernel("copy"), from, to), 32);
  memcpy(tail, source + 32, 128);
  OK(clEnqueueUnmapMemObject(queue, to, tail, NO_EVENTS));
  HOLDS(download(to) == counting(64));
}

// Setting some components of a vector neither reads it nor touches the others.
SCENARIO(components) {
  cl_mem out = upload(Ints(8), CL_MEM_WRITE_ONLY);
  launch(with(kernel("components"), out, 3), 2, 2);
  HOLDS(download(out) == Ints({1, 3, 2, 4, 8, 7, 6, 5}));
}

SCENARIO(lifetimes) {
  static std::string order;
  auto note = [](cl_mem, void *letter) { order += (char *)letter; };
  cl_mem buffer = upload(counting(64)), part = part_of(buffer, 32, 8);
  OK(clSetMemObjectDestructorCallback(buffer, note, (void *)"a"));
  OK(clSetMemObjectDestructorCallback(buffer, note, (void *)"b"));
  OK(clReleaseMemObject(buffer));
  SAME(download(part)[0], 32);
  HOLDS(order.empty());
  OK(clReleaseMemObject(part));
  HOLDS(order == "ba");
  SAME(clRetainMemObject(buffer), CL_INVALID_MEM_OBJECT);
  SAME(clRetainMemObject((cl_mem)queue), CL_INVALID_MEM_OBJECT);
  SAME(clRetainKernel((cl_kernel)8), CL_INVALID_KERNEL);
}
