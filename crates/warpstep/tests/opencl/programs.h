// Programs, kernels and launches.

inline std::vector<unsigned char> binary_of(cl_program program) {
  std::vector<unsigned char> bytes(INFO(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES));
  unsigned char *start = bytes.data();
  OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr));
  return bytes;
}

inline cl_program from_binary(const unsigned char *bytes, size_t size) {
  return MAKE(clCreateProgramWithBinary, context, 1, &device, &size, &bytes, nullptr);
}

inline int answer_of(cl_program program) {
  cl_mem out = upload({0});
  launch(with(MAKE(clCreateKernel, program, "answer"), out), 1);
  return download(out)[0];
}

SCENARIO(linking) {
  cl_program header = from_source("int twice(int);"), callee = from_source("int twice(int x) { return 2 * x; }");
  cl_program caller = from_source("#include \"lib/twice.h\"\nkernel void answer(global int *out) { *out = twice(N); }");
  const char *name = "lib/twice.h";
  OK(clCompileProgram(caller, 0, nullptr, "-DN=21", 1, &header, &name, nullptr, nullptr));
  OK(clCompileProgram(callee, 0, nullptr, nullptr, 0, nullptr, nullptr, nullptr, nullptr));
  auto library = binary_of(MAKE(clLinkProgram, context, 0, nullptr, "-create-library", 1, &callee, nullptr, nullptr));
  cl_program inputs[] = {caller, from_binary(library.data(), library.size())};
  SAME(INFO(cl_uint, clGetProgramBuildInfo, inputs[1], device, CL_PROGRAM_BINARY_TYPE), CL_PROGRAM_BINARY_TYPE_LIBRARY);
  REFUSED(CL_INVALID_PROGRAM_EXECUTABLE, clCreateKernel, caller, "answer");
  cl_program whole = MAKE(clLinkProgram, context, 0, nullptr, "", 2, inputs, nullptr, nullptr);
  SAME(answer_of(whole), 42);

  cl_int error;
  cl_program broken = clLinkProgram(context, 0, nullptr, "", 1, &caller, nullptr, nullptr, &error);
  SAME(error, CL_LINK_PROGRAM_FAILURE);
  HOLDS(TEXT(clGetProgramBuildInfo, broken, device, CL_PROGRAM_BUILD_LOG).find("twice") != std::string::npos);

  library[library.size() / 2] ^= 1;
  const unsigned char *damaged = library.data();
  size_t size = library.size();
  REFUSED(CL_INVALID_BINARY, clCreateProgramWithBinary, context, 1, &device, &size, &damaged, nullptr);
}

SCENARIO(build_errors) {
  cl_program program = from_source("kernel void f() { nonsense; }");
  SAME(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr), CL_BUILD_PROGRAM_FAILURE);
  SAME(INFO(cl_int, clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_STATUS), CL_BUILD_ERROR);
  HOLDS(TEXT(clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG).find("nonsense") != std::string::npos);
  SAME(clBuildProgram(program, 0, nullptr, "-no-such-option", nullptr, nullptr), CL_INVALID_BUILD_OPTIONS);
  OK(clBuildProgram(program, 0, nullptr, "-Dnonsense=", nullptr, nullptr));
  MAKE(clCreateKernel, program, "f");
  SAME(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr), CL_INVALID_OPERATION);
}

SCENARIO(argument_info) {
  const char *source = "kernel void f(global const float4 *restrict in, local uint *scratch, write_only image2d_t out) {}";
  cl_kernel f = MAKE(clCreateKernel, build(source, "-cl-kernel-arg-info"), "f");
  HOLDS(TEXT(clGetKernelArgInfo, f, 0, CL_KERNEL_ARG_TYPE_NAME) == "float4*");
  HOLDS(TEXT(clGetKernelArgInfo, f, 1, CL_KERNEL_ARG_NAME) == "scratch");
  SAME(INFO(cl_ulong, clGetKernelArgInfo, f, 0, CL_KERNEL_ARG_TYPE_QUALIFIER), CL_KERNEL_ARG_TYPE_CONST | CL_KERNEL_ARG_TYPE_RESTRICT);
  SAME(INFO(cl_uint, clGetKernelArgInfo, f, 1, CL_KERNEL_ARG_ADDRESS_QUALIFIER), CL_KERNEL_ARG_ADDRESS_LOCAL);
  SAME(INFO(cl_uint, clGetKernelArgInfo, f, 2, CL_KERNEL_ARG_ACCESS_QUALIFIER), CL_KERNEL_ARG_ACCESS_WRITE_ONLY);
  SAME(clGetKernelArgInfo(kernel("copy"), 0, CL_KERNEL_ARG_NAME, 0, nullptr, nullptr), CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
}

SCENARIO(launches) {
  cl_mem values = upload(counting(6));
  size_t offset[] = {5, 7}, global[] = {3, 2}, three = 3, four = 4, none = 0;
  launch(with(kernel("swap_halves"), values, Local{12}, Local{12}), 3, 3);
  HOLDS(download(values) == Ints({5, 4, 3, 2, 1, 0}));
  OK(clEnqueueNDRangeKernel(queue, with(kernel("place"), values), 2, offset, global, nullptr, NO_EVENTS));
  HOLDS(download(values) == Ints({20705, 20706, 20707, 20805, 20806, 20807}));
  struct { cl_char small; cl_long large; } pair{20, 300ll << 32};
  OK(clEnqueueTask(queue, with(kernel("by_value"), values, cl_char(2), pair, cl_int3{{0, 0, 4000}}, cl_mem()), NO_EVENTS));
  SAME(download(values)[0], 4323);

  cl_kernel fours = kernel("in_fours"), affine = kernel("affine");
  SAME(clEnqueueNDRangeKernel(queue, fours, 1, nullptr, &four, &four, NO_EVENTS), CL_INVALID_KERNEL_ARGS);
  SAME(clEnqueueNDRangeKernel(queue, with(fours, values), 1, nullptr, &three, &three, NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
  SAME(clEnqueueNDRangeKernel(queue, with(affine, values, 1, 1), 1, nullptr, &four, &three, NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
  SAME(clEnqueueNDRangeKernel(queue, affine, 0, nullptr, &four, nullptr, NO_EVENTS), CL_INVALID_WORK_DIMENSION);
  OK(clEnqueueNDRangeKernel(queue, affine, 1, nullptr, &none, nullptr, NO_EVENTS));
  SAME(set(affine, 1, 1.0), CL_INVALID_ARG_SIZE);
  SAME(set(affine, 3, 1), CL_INVALID_ARG_INDEX);
}

// Prints the device's limits, and tries to pass each.
SCENARIO(limits) {
  size_t group = INFO(size_t, clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_GROUP_SIZE), over = group + 1;
  size_t local = INFO(cl_ulong, clGetDeviceInfo, device, CL_DEVICE_LOCAL_MEM_SIZE);
  size_t global = INFO(cl_ulong, clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE);
  printf("%zu %zu %zu\n", group, local, global);
  cl_mem values = upload(Ints(global / 4));
  REFUSED(CL_MEM_OBJECT_ALLOCATION_FAILURE, clCreateBuffer, context, 0, 1, nullptr);
  cl_kernel swap = with(kernel("swap_halves"), values, Local{local / 2}, Local{local / 2});
  launch(swap, group, group);
  SAME(clEnqueueNDRangeKernel(queue, swap, 1, nullptr, &over, &over, NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
  SAME(clEnqueueTask(queue, with(swap, values, Local{local}, Local{4}), NO_EVENTS), CL_OUT_OF_RESOURCES);
  OK(clReleaseMemObject(values));
  upload({1});
}

SCENARIO(groups) {
  cl_mem values = upload(Ints(8));
  launch(with(kernel("affine"), values, 0, 1), 8, 2);
  for (int value : download(values)) printf("%d", value);
}

// Keeps its binary in a file between runs.
SCENARIO(kept_binary) {
  std::string kept = read_file(arguments[0]);
  if (kept.empty()) {
    auto bytes = binary_of(build("#ifndef N\n#define N 1\n#endif\nkernel void answer(global int *out) {\n  int n = N;\n  *out = n;\n}"));
    std::ofstream(arguments[0]) << (kept = std::string(bytes.begin(), bytes.end()));
  }
  cl_program program = from_binary((const unsigned char *)kept.data(), kept.size());
  OK(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
  printf("%d\n", answer_of(program));
}
