// Makes a program load Troupe's MPI library wherever it asks for MPICH's. `troupe run --mpi` names this small
// library in LD_AUDIT, so the dynamic loader consults it before each search: see rtld-audit(7).
//
// LD_LIBRARY_PATH would lose to a program's DT_RPATH, and to a dlopen of a full path. LD_PRELOAD would put
// the MPI library ahead of a profiling library, and would load it and libstdc++ into every child process.
//
// This file uses only the C library, because the loader gives an auditor its own copy of each dependency.
#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace {

char library_path[PATH_MAX];

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// Whether the file's name is `stem`, perhaps with more version numbers after it.
bool is_version_of(const char* name, const char* stem) {
  const std::size_t length = std::strlen(stem);
  return std::strncmp(name, stem, length) == 0 && (name[length] == '\0' || name[length] == '.');
}

bool has_mpich_interface(const char* name) {
  // mpi4py asks for the name without a version, and then finds out which interface the library has.
  return std::strcmp(name, "libmpi.so") == 0 || std::strcmp(name, "libmpich.so") == 0 ||
         is_version_of(name, "libmpi.so.12") || is_version_of(name, "libmpich.so.12");
}

bool is_mpi(const char* name) {
  for (const char* stem : {"libmpi.so", "libmpich.so", "libmpi_abi.so"}) {
    if (is_version_of(name, stem)) return true;
  }
  return false;
}

}  // namespace

extern "C" {

// Returning 0 makes the loader ignore this auditor.
[[gnu::visibility("default")]] unsigned la_version(unsigned version) {
  Dl_info self{};
  if (dladdr(library_path, &self) == 0) return 0;
  const auto folder_length = static_cast<int>(file_name(self.dli_fname) - self.dli_fname);
  std::snprintf(library_path, sizeof library_path, "%.*slibmpi.so.12", folder_length, self.dli_fname);
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

[[gnu::visibility("default")]] char* la_objsearch(const char* path, uintptr_t* /*cookie*/, unsigned stage) {
  const char* name = file_name(path);
  if (stage != LA_SER_ORIG) return const_cast<char*>(path);
  // Intel's mpicc links C programs to the Fortran library too, which cannot load without Intel's MPI.
  if (is_version_of(name, "libmpifort.so.12")) return library_path;
  if (!is_mpi(name)) return const_cast<char*>(path);
  if (has_mpich_interface(name)) return library_path;
  // With that library, each rank would take itself for a whole job.
  std::fprintf(stderr,
               "troupe: this program needs %s, which does not have MPICH's binary interface. Build it with "
               "troupe-mpicc or with MPICH, or unset LD_AUDIT if it is not one of the job's ranks\n",
               name);
  return nullptr;
}
}
