// The few driver calls that running generated PTX takes.
#pragma once
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

// The library is opened at run time, so that the program builds on a machine without it.
inline void *driver_function(const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = library ? dlsym(library, name) : nullptr;
  if (!function) {
    fprintf(stderr, "no %s in libcuda.so.1: run this under warpstep or on a GPU\n", name);
    exit(2);
  }
  return function;
}

// What the program was doing, for when a call fails.
inline const char *activity = "starting";

// Going through a second macro lets cuda.h add its version suffix to the name.
#define DRIVER_NAME(function) #function
#define DRIVER(function, ...)                                                       \
  do {                                                                              \
    static auto call = (decltype(&function))driver_function(DRIVER_NAME(function)); \
    if (CUresult status = call(__VA_ARGS__)) {                                      \
      printf("%s: %s failed with error %d\n", activity, #function, status);         \
      exit(2);                                                                      \
    }                                                                               \
  } while (0)
