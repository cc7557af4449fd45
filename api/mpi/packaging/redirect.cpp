// Makes a program load Troupe's MPI library wherever it asks for MPICH's. `troupe run --mpi` names this small
// library in LD_AUDIT, so the dynamic loader consults it before each search: see rtld-audit(7).
//
// LD_LIBRARY_PATH would lose to a program's DT_RPATH, and to a dlopen of a full path. LD_PRELOAD would put
// the MPI library ahead of a profiling library, and would load it and libstdc++ into every child process.
//
// This file uses only the C library, because the loader gives an auditor its own copy of each dependency.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace {

char library_path[PATH_MAX];
const char* own_path;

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

bool file_contains(const char* path, const char* text) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const auto size = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
  void* const bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return false;
  const bool is_found = memmem(bytes, size, text, std::strlen(text)) != nullptr;
  munmap(bytes, size);
  return is_found;
}

// Intel's mpicc links even C programs to its Fortran library, which cannot load without Intel's MPI, and may
// not be installed. MPICH's has the same name, but loads and is needed. So this looks at each file that the
// loader tries, and knows Intel's by the allocator that it imports. The default folders are the last that the
// loader tries, after its cache of their contents.
bool is_unusable_fortran_library(const char* path, unsigned stage) {
  if (!is_version_of(file_name(path), "libmpifort.so.12") || file_name(path) == path) return false;
  return access(path, F_OK) == 0 ? file_contains(path, "impi_malloc") : stage == LA_SER_DEFAULT;
}

}  // namespace

extern "C" {

// Returning 0 makes the loader ignore this auditor.
[[gnu::visibility("default")]] unsigned la_version(unsigned version) {
  Dl_info self{};
  if (dladdr(library_path, &self) == 0) return 0;
  own_path = self.dli_fname;
  const auto folder_length = static_cast<int>(file_name(self.dli_fname) - self.dli_fname);
  std::snprintf(library_path, sizeof library_path, "%.*slibmpi.so.12", folder_length, self.dli_fname);
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

[[gnu::visibility("default")]] char* la_objsearch(const char* path, uintptr_t* /*cookie*/, unsigned stage) {
  const char* name = file_name(path);
  // Any library that needs no other can stand in for it, so this one does.
  if (is_unusable_fortran_library(path, stage)) return const_cast<char*>(own_path);
  if (stage != LA_SER_ORIG) return const_cast<char*>(path);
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
