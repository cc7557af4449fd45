// Opens an MPI library by its path, as mpi4py does, and prints its name.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) return 1;
  int (*get_version)(char*, int*) = (int (*)(char*, int*))dlsym(library, "MPI_Get_library_version");
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  get_version(version, &length);
  printf("%.6s\n", version);
  return 0;
}
