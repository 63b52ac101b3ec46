// Launches the kernels k0, k1… of a code object, in turn. The file of cases has, for each, its threads, a count of
// bytes, and those bytes. What each kernel leaves of them goes to the last file.
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))

int main(int, char **arguments) {
  hipModule_t module;
  MUST(hipModuleLoad(&module, arguments[1]));
  FILE *cases = fopen(arguments[2], "rb"), *results = fopen(arguments[3], "wb");
  unsigned sizes[2];
  for (int index = 0; fread(sizes, sizeof sizes, 1, cases); index++) {
    char name[16];
    snprintf(name, sizeof name, "k%d", index);
    hipFunction_t kernel;
    void *bytes = malloc(sizes[1]), *buffer, *parameters[] = {&buffer};
    if (!fread(bytes, sizes[1], 1, cases)) return 1;
    MUST(hipModuleGetFunction(&kernel, module, name));
    MUST(hipMalloc(&buffer, sizes[1]));
    MUST(hipMemcpy(buffer, bytes, sizes[1], hipMemcpyHostToDevice));
    MUST(hipModuleLaunchKernel(kernel, 1, 1, 1, sizes[0], 1, 1, 0, nullptr, parameters, nullptr));
    MUST(hipMemcpy(bytes, buffer, sizes[1], hipMemcpyDeviceToHost));
    MUST(hipFree(buffer));
    fwrite(bytes, sizes[1], 1, results);
    fflush(results);
    free(bytes);
  }
}
