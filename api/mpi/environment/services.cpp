// The functions that need no job: versions, hardware, the clock, and memory.
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <troupe/version.hpp>

#include "environment/functions.hpp"
#include "info/info.hpp"

namespace troupe::mpi {

void get_version(int* version, int* subversion) {
  *version = MPI_VERSION;
  *subversion = MPI_SUBVERSION;
}

void get_library_version(char* version, int* resultlen) {
  const std::string text = fmt::format("Troupe {}", troupe::version());
  *resultlen = copy_text(text, version, MPI_MAX_LIBRARY_VERSION_STRING);
}

void get_processor_name(char* name, int* resultlen) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size());
  *resultlen = copy_text(host.data(), name, MPI_MAX_PROCESSOR_NAME);
}

// The library knows one kind of resource, the host, by the name that MPI_Comm_split_type takes for it.
void get_hw_resource_info(MPI_Info* hw_info) {
  *hw_info = add_info();
  set_info_value(*hw_info, "mpi_shared_memory", "true");
}

// Buffers must be in host memory. A program that gets these answers copies its GPU's data there itself.
int query_cuda_support() { return 0; }
int query_hip_support() { return 0; }
int query_ze_support() { return 0; }

void gpu_query_support(int gpu_type, int* is_supported) {
  if (gpu_type < MPIX_GPU_SUPPORT_CUDA || gpu_type > MPIX_GPU_SUPPORT_HIP)
    fail(MPI_ERR_ARG, "gpu_type is {}, which is not a known type", gpu_type);
  *is_supported = 0;
}

double wtime() {
  // Counting from the first call keeps nanoseconds within a double's precision.
  static const auto start = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double wtick() {
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC, &tick);
  return static_cast<double>(tick.tv_sec) + static_cast<double>(tick.tv_nsec) * 1e-9;
}

void alloc_mem(MPI_Aint size, MPI_Info info, void* baseptr) {
  require_pointer(baseptr, "baseptr");
  if (size < 0) fail(MPI_ERR_ARG, "size is {}, but must not be negative", size);
  constexpr std::size_t cache_line = 64;
  const std::string wanted = info_value(info, "mpi_minimum_memory_alignment").value_or("");
  const std::size_t alignment = std::max<std::size_t>(std::strtoul(wanted.c_str(), nullptr, 10), cache_line);
  if (posix_memalign(static_cast<void**>(baseptr), alignment, size) != 0)
    fail(MPI_ERR_NO_MEM, "cannot allocate {} bytes with an alignment of {}", size, alignment);
}

void free_mem(void* base) { std::free(base); }

// The standard defines this only so that a profiling library can replace it.
void pcontrol(int /*level*/) {}

}  // namespace troupe::mpi
