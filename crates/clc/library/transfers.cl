// vload, vstore and copies. A vload or vstore touches just its elements, and needs only their alignment.

#if IS_VECTOR
#define LOAD(space) \
  BUILTIN V VECTOR(vload)(size_t offset, const space T *p) { return EACH(T, p[offset * WIDTH + element]); }
#define STORE(space) \
  BUILTIN void VECTOR(vstore)(V x, size_t offset, space T *p) { FOR_EACH(p[offset * WIDTH + element] = AT(x)) }
READABLE_SPACES(LOAD)
WRITABLE_SPACES(STORE)
#endif

#define ALIGNED_WIDTH (WIDTH == 3 ? 4 : WIDTH)

#ifdef T_half
#define LOAD_HALF(name, stride, space) \
  BUILTIN VECTOR(float) VECTOR(name)(size_t offset, const space half *p) { \
    return EACH(float, p[offset * stride + element]); \
  }
#define LOAD_HALVES(space) LOAD_HALF(vload_half, WIDTH, space) LOAD_HALF(vloada_half, ALIGNED_WIDTH, space)
READABLE_SPACES(LOAD_HALVES)
#elif defined IS_FLOAT
#ifdef T_float
#define TO_HALF(mode, x) INSTRUCTION(ushort, "h", "cvt." mode ".f16.f32", "f", x)
#else
#define TO_HALF(mode, x) INSTRUCTION(ushort, "h", "cvt." mode ".f16.f64", "d", x)
#endif
#define STORE_HALF(name, stride, suffix, mode, space) \
  BUILTIN void JOIN(VECTOR(name), suffix)(V x, size_t offset, space half *p) { \
    FOR_EACH(p[offset * stride + element] = AS(half, TO_HALF(mode, AT(x)))) \
  }
#define IN_MODE(...) STORE_HALF(vstore_half, WIDTH, __VA_ARGS__) STORE_HALF(vstorea_half, ALIGNED_WIDTH, __VA_ARGS__)
#define STORE_HALVES(space) \
  IN_MODE(, "rn", space) IN_MODE(_rte, "rn", space) IN_MODE(_rtz, "rz", space) \
  IN_MODE(_rtp, "rp", space) IN_MODE(_rtn, "rm", space)
WRITABLE_SPACES(STORE_HALVES)
#endif
