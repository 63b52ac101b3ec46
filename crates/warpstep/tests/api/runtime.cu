// Correct programs, and wrong calls that are no memory bug. None has a finding or prints anything.
#include "runtime_device.cuh"
#include "runtime_launches.cuh"
#include "runtime_memory.cuh"
#include "runtime_streams.cuh"
