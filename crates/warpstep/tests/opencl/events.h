// Events and queues.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

SCENARIO(user_events) {
  cl_mem buffer = upload({0});
  cl_event gate = MAKE(clCreateUserEvent, context), read;
  int input = 1, output = 0;
  OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4, &input, 1, &gate, nullptr));
  cl_kernel affine = with(kernel("affine"), buffer, 10, 3);
  launch(affine, 1);
  OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 4, &output, 0, nullptr, &read));
  // A queued command keeps its arguments and its objects.
  with(affine, buffer, 0, 0);
  OK(clReleaseKernel(affine));
  OK(clReleaseMemObject(buffer));
  HOLDS(status_of(read) > CL_RUNNING);
  std::thread opener([&] {
    input = 4;
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
  });
  OK(clFinish(queue));
  opener.join();
  SAME(output, 43);
  SAME(status_of(read), CL_COMPLETE);
  SAME(clSetUserEventStatus(gate, CL_COMPLETE), CL_INVALID_OPERATION);
  SAME(clSetUserEventStatus(read, CL_COMPLETE), CL_INVALID_EVENT);
}

SCENARIO(cancelling) {
  cl_mem buffer = upload({5});
  cl_event gate = MAKE(clCreateUserEvent, context);
  cl_event first = launch(with(kernel("affine"), buffer, 0, 0), 1, 0, queue, {gate});
  cl_event second = launch(with(kernel("affine"), buffer, 0, 1), 1, 0, queue, {first});
  OK(clSetUserEventStatus(gate, -7));
  SAME(clWaitForEvents(1, &second), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  HOLDS(status_of(first) < 0);
  SAME(download(buffer)[0], 5);

  cl_command_queue loose = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  launch(with(kernel("affine"), buffer, 0, 0), 1, 0, loose, {gate});
  OK(clEnqueueBarrierWithWaitList(loose, NO_EVENTS));
  launch(with(kernel("affine"), buffer, 1, 1), 1, 0, loose);
  OK(clFinish(loose));
  SAME(download(buffer)[0], 6);
}

SCENARIO(out_of_order) {
  cl_command_queue loose = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  cl_mem buffer = upload({1}), other = upload({2});
  cl_event gate = MAKE(clCreateUserEvent, context);
  cl_event held = launch(with(kernel("affine"), buffer, 10, 0), 1, 0, loose, {gate});
  cl_event passing = launch(with(kernel("affine"), buffer, 1, 1), 1, 0, loose);
  launch(with(kernel("affine"), other, 3, 0), 1, 0, loose);
  OK(clWaitForEvents(1, &passing));
  OK(clEnqueueBarrierWithWaitList(loose, NO_EVENTS));
  cl_event last = launch(with(kernel("affine"), buffer, 1, 5), 1, 0, loose), all;
  launch(with(kernel("affine"), other, 1, 1), 1, 0, loose);
  OK(clEnqueueMarkerWithWaitList(loose, 0, nullptr, &all));
  launch(with(kernel("affine"), other, 2, 0), 1, 0, queue, {all});
  HOLDS(status_of(held) > CL_RUNNING && status_of(last) > CL_RUNNING);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  SAME(download(buffer)[0], 25);
  SAME(download(other)[0], 14);
  OK(clFinish(loose));
}

SCENARIO(callbacks) {
  static std::atomic<int> calls;
  cl_event gate = MAKE(clCreateUserEvent, context), told = MAKE(clCreateUserEvent, context);
  cl_event done = launch(with(kernel("affine"), upload({1}), 1, 1), 1, 0, queue, {gate});
  auto tell = [](cl_event event, cl_int status, void *told) {
    SAME(status, CL_COMPLETE);
    SAME(status_of(event), CL_COMPLETE);
    calls++;
    OK(clSetUserEventStatus((cl_event)told, CL_COMPLETE));
  };
  OK(clSetEventCallback(done, CL_COMPLETE, tell, told));
  SAME(clSetEventCallback(done, CL_QUEUED, tell, told), CL_INVALID_VALUE);
  OK(clReleaseEvent(done));
  SAME(calls, 0);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clWaitForEvents(1, &told));
  SAME(calls, 1);
}

SCENARIO(profiling) {
  cl_command_queue timed = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE);
  cl_kernel affine = with(kernel("affine"), upload(counting(4096)), 1, 1);
  cl_event events[] = {launch(affine, 4096, 0, timed), launch(affine, 4096, 0, timed)};
  OK(clFinish(timed));
  auto time = [&](int index, int name) { return INFO(cl_ulong, clGetEventProfilingInfo, events[index], name); };
  for (int name = CL_PROFILING_COMMAND_QUEUED; name < CL_PROFILING_COMMAND_END; name++)
    HOLDS(time(0, name) <= time(0, name + 1));
  HOLDS(time(0, CL_PROFILING_COMMAND_START) < time(0, CL_PROFILING_COMMAND_END));
  HOLDS(time(0, CL_PROFILING_COMMAND_END) <= time(1, CL_PROFILING_COMMAND_START));
  cl_event untimed = launch(affine, 1);
  OK(clFinish(queue));
  SAME(clGetEventProfilingInfo(untimed, CL_PROFILING_COMMAND_END, 0, nullptr, nullptr), CL_PROFILING_INFO_NOT_AVAILABLE);
}

SCENARIO(threads) {
  kernel("affine");
  std::vector<std::thread> threads;
  for (int step = 1; step <= 4; step++)
    threads.emplace_back([step] {
      cl_command_queue own = MAKE(clCreateCommandQueue, context, device, 0);
      cl_mem buffer = upload({0});
      cl_kernel affine = with(kernel("affine"), buffer, 1, step);
      for (int round = 0; round < 50; round++) OK(clReleaseEvent(launch(affine, 1, 0, own)));
      OK(clFinish(own));
      SAME(download(buffer)[0], 50 * step);
    });
  for (auto &thread : threads) thread.join();
}

// A child has a device of its own.
SCENARIO(forking) {
  cl_mem buffer = upload({1});
  if (fork() == 0) {
    SAME(clRetainMemObject(buffer), CL_INVALID_MEM_OBJECT);
    context = MAKE(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
    queue = MAKE(clCreateCommandQueue, context, device, 0);
    exit(download(upload({42}))[0]);
  }
  int status;
  wait(&status);
  SAME(WEXITSTATUS(status), 42);
  SAME(download(buffer)[0], 1);
}
