// Calls each function that its arguments name, with zeros for arguments, and prints those that are not there.
#include <dlfcn.h>
#include <stdio.h>

typedef int (*Function)(long, long, long, long, long, long, long, long, long, long, long, long, long, long, long, long);

int main(int count, char **names) {
  void *runtime = dlopen("libamdhip64.so.7", RTLD_NOW);
  for (int i = 1; i < count; i++) {
    Function function = (Function)dlsym(runtime, names[i]);
    if (function)
      function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    else
      puts(names[i]);
  }
}
