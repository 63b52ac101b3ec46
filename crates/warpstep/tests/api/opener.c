// opener LIBRARY FUNCTION...: opens a library as a plug-in host would, and prints what each function returns.
// A function is given a pointer to an int, which is printed too. `?name` only checks that it exists.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
  // The second round finds a library that was unloaded, perhaps at its old address.
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(arguments[1], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    for (int index = 2; index < count; index++) {
      const char *name = arguments[index];
      int (*function)(int *) = dlsym(library, name + (*name == '?'));
      if (!function) return puts(dlerror()), 1;
      if (*name == '?') continue;
      int value = 0, status = function(&value);
      printf("%d %d\n", status, value);
    }
    dlclose(library);
  }
  return 0;
}
