// Arrays in structures, built with -G. With the argument 1 each marked line overruns the member that it names, and
// no other line has a finding. With 0 none has. These labels are model-labelled.
#include <cuda/std/array>
#include <cstdlib>
#include <cstring>

struct Tiles { int keys[8], values[8], count; };
struct Particle {
  int id;
  float position[3], mass;
  __device__ float axis(int i) { return position[i]; }  // member: position
};
struct Cell { char name[6]; Particle particles[2]; short grid[2][3]; Tiles *tiles; };
struct Derived : Particle { double extra[2]; int end; };
struct Pair {
  int first, second;
  __device__ int sum() { return first + second; }  // member: pairs
};
struct Pairs { Pair pairs[2]; Pair spare; };
struct Row {
  int cells[4], more[4];
  __device__ int &operator[](int i) { return cells[i]; }
};

__device__ Tiles variable;
__constant__ Tiles table;
__device__ int sink;
__device__ Tiles &pick(Tiles *all, int which) { return all[which]; }
__device__ void bump(int &value) { value++; }  // member: keys

template <int OVER> __global__ void overruns(Tiles *global, Cell *cells, Tiles by_value, int over) {
  __shared__ Tiles tiles, several[2];
  extern __shared__ char dynamic[];
  Tiles local = {};
  Derived derived = {};
  Pairs pairs = {};
  Row row = {};
  int last = 7 + over, one = 1, sum = 0;
  size_t wide = last;
  tiles = several[0] = several[1] = *(Tiles *)dynamic = local;
  tiles.keys[last] = 1;  // member: keys
  tiles.values[last] = 1;  // member: values
  sum += tiles.values[-over];  // member: values
  several[one].keys[last] = 1;  // member: keys
  global->keys[wide] += 1;  // member: keys
  global[one].values[last] = 1;  // member: values
  global[1].keys[last] = 1;  // member: keys
  local.keys[last] = 1;  // member: keys
  sum += by_value.keys[last];  // member: keys
  variable.values[last] = 1;  // member: values
  sum += table.keys[last];  // member: keys
  Tiles *laid = (Tiles *)dynamic, &named = tiles;
  laid->keys[last] = 1;  // member: keys
  named.keys[last] = 1;  // member: keys
  pick(global, one).keys[last] = 1;  // member: keys
  cells[one].name[5 + over] = 'x';  // member: name
  cells->particles[one].position[2 + over] = 1;  // member: position
  cells->particles[one + over].id = 1;  // member: particles
  cells->grid[one][2 + over] = 1;  // member: grid
  cells->tiles = global;
  cells->tiles->keys[last] = 1;  // member: keys
  derived.extra[one + over] = 1;  // member: extra
  sum += derived.axis(2 + over);
  sum += pairs.pairs[one + over].sum();
  atomicAdd(&tiles.keys[last], 1);  // member: keys
  bump(tiles.keys[last]);
  row[3 + 2 * over] = 1;  // member: cells
  tiles.keys[7 + OVER] = 1;  // member: keys
  local.values[-OVER] += 1;  // member: values
  global->keys[7 + OVER] = tiles.count;  // member: keys
  pairs.pairs[1 + OVER].second = 1;  // member: pairs
  int *decayed = tiles.values;
  decayed[last] = 1;  // member: values
  for (int i = 0; i <= last; i++) sum += tiles.keys[i];  // member: keys
  for (Tiles *each = global; each < global + 2; each++) each->keys[last] = 1;  // member: keys
  sink = sum +
         tiles.keys[last];  // member: keys
}

struct Flexible { int count; int items[]; };
struct Hack { int count; int items[1]; };
struct Nested { int tag; Hack hack; };
union Views { int words[2]; char bytes[32]; struct { float top[4], bottom[4]; }; };
struct alignas(16) Halves { float low[4], high[4]; };
struct Matrix { float m[4][4]; float scale; };
constexpr int START = 0;

__global__ void tricks(char *arena, int n) {
  __shared__ Tiles tiles;
  __shared__ Halves halves;
  Tiles local_copy;
  Views views = {};
  Matrix matrix = {};
  Row row = {};
  cuda::std::array<int, 4> array = {};
  Flexible *flexible = (Flexible *)arena;
  Hack *hack = (Hack *)arena;
  Nested *nested = (Nested *)arena;
  int zero = n - 8, sum = 0;
  for (int i = 0; i < n; i++) flexible->items[i] = hack->items[i] = nested->hack.items[i] = i;
  for (int i = 0; i < n; i++) views.words[i] = views.top[i];
  for (int i = 0; i < 17; i++) ((int *)&tiles)[i] = i;
  for (int i = 0; i < 16; i++) sum += tiles.keys[i % 8] + ((int *)&tiles)[i];
  for (int i = 0; i < 16; i++) sum += tiles.keys[START] + reinterpret_cast<int *>(&tiles)[i];
  for (int i = 0; i < 16; i++) sum += (&tiles.keys[0])[i];
  int *flat = (int *)&tiles, *from_keys = (int *)tiles.keys;
  for (int i = 0; i < 16; i++) sum += flat[i] + from_keys[i];
  for (int i = 0; i < 2; i++) ((float4 *)halves.low)[i] = make_float4(1, 2, 3, 4);
  for (int i = 0; i < 2; i++) sum += ((float4 *)&halves.low[zero])[i].w;
  sum += (*(int2 *)&tiles.keys[n - 2]).y + (&tiles.keys[n - 1])[1];
  memcpy(&tiles.keys[zero], arena, 64);
  memcpy(tiles.keys, arena, 8 * n);
  memset(&tiles.keys[zero], 0, 8 * n);
  for (int i = 0; i < 16; i++) matrix.m[0][i] = matrix.m[zero][i];
  for (int *each = &tiles.keys[zero]; each != &tiles.keys[n]; each++) sum += *each;
  for (int *each = &row[0]; each != &row[n / 2]; each++) sum += *each;
  int *end = &tiles.keys[n];
  sum += end[-1] + end[zero - 2] + (&tiles.keys[n])[zero - 1];
  for (int each : tiles.values) sum += each;
  for (int each : array) sum += each + array[zero + 3];
  int *second = tiles.values;
  sum += flat[9] + tiles.keys[0];
  int *keys = (int *)arena;
  *second = keys[0];
  for (int i = 0; i < 16; i++) flat[i] = keys[i];
  *second = sizeof(tiles.keys[0]);
  *second = 0, bump(tiles.keys[1]);
  tiles.count = tiles.keys[7] + tiles.values[0];
  local_copy = tiles, tiles.keys[0] = 1;
  sum += (*(int4 *)&halves.low[0]).w + ((float *)halves.low)[5];
  Tiles copy = tiles;
  sink = sum + copy.values[n - 1];
}

int main(int, char **argv) {
  char *memory;
  cudaMalloc(&memory, 1024), cudaMemset(memory, 0, 1024);
  (atoi(argv[1]) ? overruns<1> : overruns<0>)<<<1, 1, sizeof(Tiles)>>>((Tiles *)memory, (Cell *)(memory + 512), {}, atoi(argv[1]));
  tricks<<<1, 1>>>(memory, 8);
  return cudaDeviceSynchronize();
}
