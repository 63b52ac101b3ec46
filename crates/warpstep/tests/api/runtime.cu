// Correct programs, and wrong calls that are no memory bug. None prints anything, or has a finding but `api-error`.
#include "runtime_device.cuh"
#include "runtime_launches.cuh"
#include "runtime_memory.cuh"
#include "runtime_streams.cuh"
