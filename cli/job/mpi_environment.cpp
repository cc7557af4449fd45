#include "cli/job/mpi_environment.hpp"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <troupe/error.hpp>

namespace troupe::cli {
namespace {

// api/mpi/packaging/redirect.cpp explains this library.
std::filesystem::path find_redirect_library() {
  const std::filesystem::path bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::filesystem::path folder;
  // A build folder and a wheel always have `lib`, whatever an installation calls it.
  for (const char* libraries : {"../lib", TROUPE_BIN_TO_LIB}) {
    folder = (bin / libraries / "troupe-mpi").lexically_normal();
    std::filesystem::path redirect = folder / "libtroupe_mpi_redirect.so";
    if (exists(redirect) && exists(folder / "libmpi.so.12")) return redirect;
  }
  throw Error(ErrorCode::invalid_argument, "Troupe's MPI library is not in " + folder.string());
}

std::string value_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? value : "";
}

void prepend_to_list(const char* variable, const std::string& item) {
  const std::string items = value_of(variable);
  if ((":" + items + ":").find(":" + item + ":") != std::string::npos) return;
  setenv(variable, (items.empty() ? item : item + ":" + items).c_str(), 1);
}

}  // namespace

void export_mpi_environment() {
  const std::string redirect = find_redirect_library();
  // The loader would split or expand such a path, and would then start the program with its own MPI.
  if (redirect.find_first_of(":$") != std::string::npos) {
    throw Error(ErrorCode::invalid_argument,
                "the dynamic loader cannot load " + redirect + ". Move Troupe to a path with no ':' or '$'");
  }
  prepend_to_list("LD_AUDIT", redirect);
  // With an auditor, glibc sizes thread-local storage before it has seen the program's libraries. Its usual
  // reserve is too small for some allocators, such as jemalloc. A later value of the user's overrides this.
  prepend_to_list("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=4096");
}

}  // namespace troupe::cli
