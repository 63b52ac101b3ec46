#include <stdio.h>

int main(void) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 4; i++) printf("%d\n", i);
}
