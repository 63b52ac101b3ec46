#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1000;
  double *in = malloc((n + 1) * sizeof *in), *out = malloc(n * sizeof *out);
  for (int i = 0; i <= n; i++) in[i] = i;

#pragma omp target teams distribute parallel for num_teams(4) map(to: in[0:n]) map(from: out[0:n])
  for (int i = 0; i < n; i++)
    out[i] = (in[i] + in[i + 1]) / 2;

  printf("last: %g\n", out[n - 1]);
}
