// References, members and namespaces in a target region.
namespace tuning {
#pragma omp declare target
int level = 3;
#pragma omp end declare target
int steps[4] = {1, 2, 3, 4};
#pragma omp declare target link(steps)
}

struct Signal {
  float *samples;
  int length;

  __attribute__((noinline)) void mix(int &count, float (&grid)[3][2]) {
#pragma omp target map(samples[0 : length], count, grid[1 : 2]) map(to : tuning::steps)
    samples[1] += count++ + grid[2][1] + tuning::level + tuning::steps[length - 1];
  }
};

int main() {
  float samples[3] = {0.5, 1.5, 2.5}, grid[3][2] = {{1, 2}, {3, 4}, {5, 6}};
  int count = 9;
  Signal{samples, 3}.mix(count, grid);
#pragma omp target map(count)
  {
    count = -1;
    count *= 2;
  }
  return samples[1];
}
