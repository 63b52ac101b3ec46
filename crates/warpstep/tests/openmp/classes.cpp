// As mistakes.c, in C++.
#include <vector>

#include "scenarios.h"

template <typename T> struct Samples {
  std::vector<T> values = std::vector<T>(N, 2);

  T total() const {
    const T *data = values.data();
    T sum = 0;
#pragma omp target teams distribute parallel for num_teams(2) map(to: data[0:N]) map(sum) FIX(reduction(+: sum))
    for (int i = 0; i < N; i++)
      sum += data[i];  // in_a_template: race
    return sum;
  }
};

SCENARIO(in_a_template) { EXPECT(Samples<double>().total() == 2 * N); }

struct Clear {
  void operator()(int &element) const {
    element = 0;  // in_a_functor: out-of-bounds
  }
};

SCENARIO(in_a_functor) {
  std::vector<int> values(N, 1);
  int *data = values.data();
#pragma omp target parallel for map(data[0:N - EITHER(1, 0)])
  for (int i = 0; i < N; i++) Clear()(data[i]);
  EXPECT(values.back() == 0);
}

struct Counter {
  int *cells = counting();

  void mark() {
#pragma omp target FIX(map(cells[0:N]))
    cells[1] = -1;  // through_this: host-pointer
  }
};

SCENARIO(through_this) {
  Counter counter;
  counter.mark();
  EXPECT(counter.cells[1] == -1);
}
