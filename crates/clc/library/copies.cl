// Asynchronous copies. The work-items share out the elements, and wait_group_events is a barrier.

// The specification has a 3-vector copied as a 4-vector.
#undef WHOLE
#if WIDTH == 3
#define WHOLE JOIN(UNSIGNED, 4)
#else
#define WHOLE U
#endif

#define COPIES(to_space, to_stride, from_space, from_stride) \
  BUILTIN event_t async_work_group_strided_copy(to_space V *to, const from_space V *from, size_t count, \
                                                size_t stride, event_t event) { \
    uint3 size = LOCAL_SIZE; \
    _Pragma("nounroll") for (size_t i = local_linear_id(); i < count; i += size.x * size.y * size.z) \
      ((to_space WHOLE *)to)[i * to_stride] = ((const from_space WHOLE *)from)[i * from_stride]; \
    return event; \
  } \
  BUILTIN event_t async_work_group_copy(to_space V *to, const from_space V *from, size_t count, event_t event) { \
    return async_work_group_strided_copy(to, from, count, 1, event); \
  }
COPIES(local, 1, global, stride)
COPIES(global, stride, local, 1)

BUILTIN void prefetch(const global V *p, size_t count) {}
