// Calls functions of a library, and prints what each returns.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
  void *library = dlopen(arguments[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 3;
  for (int i = 2; i < count; i++) printf("%d\n", ((int (*)(void))dlsym(library, arguments[i]))());
  return 0;
}
