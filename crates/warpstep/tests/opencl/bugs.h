// Each scenario has one bug.

inline void copy(cl_mem from, cl_mem to, size_t count) { launch(with(kernel("copy"), from, to), count, 8); }

SCENARIO(overrun) { copy(upload(counting(64)), upload(counting(63)), 64); }

SCENARIO(sub_buffer_overrun) { copy(part_of(upload(counting(128)), 32, 31), upload(counting(32)), 32); }

SCENARIO(overrun_into_argument) {
  cl_mem whole = upload(counting(128));
  launch(with(kernel("copy"), part_of(whole, 0, 32), part_of(whole, 32, 96)), 33, 1);
}

SCENARIO(local_overrun) { launch(with(kernel("swap_halves"), upload(counting(8)), Local{12}, Local{16}), 4, 4); }

SCENARIO(read_only) { copy(upload(counting(8)), upload(counting(8), CL_MEM_READ_ONLY), 8); }

SCENARIO(read_only_part) {
  cl_mem whole = upload(counting(64));
  copy(part_of(whole, 0, 32), part_of(whole, 32, 32, CL_MEM_READ_ONLY), 8);
}

SCENARIO(write_only) { copy(upload(counting(8), CL_MEM_WRITE_ONLY), upload(counting(8)), 8); }

SCENARIO(read_while_mapped) {
  cl_mem from = upload(counting(16));
  map(from, CL_MAP_WRITE, 12, 2);
  copy(from, upload(counting(16)), 16);
}

SCENARIO(write_while_mapped) {
  cl_mem whole = upload(counting(64));
  map(whole, CL_MAP_READ, 0, 33);
  copy(upload(counting(8)), part_of(whole, 32, 8), 8);
}

SCENARIO(released_argument) {
  cl_mem buffer = upload({1});
  cl_kernel copy = with(kernel("copy"), buffer, upload({1}));
  OK(clReleaseMemObject(buffer));
  launch(copy, 1);
}

SCENARIO(early_return) { launch(with(kernel("leave_early"), upload(counting(8))), 8, 8); }

SCENARIO(unordered) {
  cl_command_queue loose = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  cl_mem buffer = upload({1});
  cl_mem from = upload({2}), to = upload({3});
  launch(with(kernel("copy"), from, buffer), 1, 0, loose);
  launch(with(kernel("copy"), buffer, to), 1, 0, loose);
  OK(clFinish(loose));
}

// For `run`, where a fault ends the context.
SCENARIO(fault) {
  cl_event event = launch(with(kernel("affine"), upload({1}), 1, 1), 1024);
  SAME(clWaitForEvents(1, &event), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  SAME(clFinish(queue), CL_OUT_OF_RESOURCES);
  context = MAKE(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  queue = MAKE(clCreateCommandQueue, context, device, 0);
  SAME(download(upload({9}))[0], 9);
}
