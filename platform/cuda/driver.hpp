// The functions of the CUDA driver that Troupe uses. The driver is loaded at the first call on GPU memory,
// and its interface is declared here, so that the library builds and runs on a machine without CUDA.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <troupe/options.hpp>

namespace troupe::cuda {

/// A CUresult, which is 0 for success.
using Status = int;
using Context = void*;
using Address = std::uint64_t;

struct IpcHandle {
  bool operator==(const IpcHandle&) const = default;

  std::array<char, 64> bytes;
};

/// Each member is the driver's function that `load` in driver.cpp names for it.
struct Driver {
  Status (*init)(unsigned flags);
  Status (*error_string)(Status status, const char** text);
  Status (*push_context)(Context context);
  Status (*pop_context)(Context* context);
  Status (*context_id)(Context context, unsigned long long* id);
  Status (*context_device)(int* device);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*pointer_attributes)(unsigned count, const int* attributes, void** values, Address address);
  Status (*load_module)(void** module, const void* image);
  Status (*find_function)(void** function, void* module, const char* name);
  Status (*launch)(void* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                   CudaStream stream, void** arguments, void** extra);
  Status (*allocate_pinned)(void** memory, std::size_t bytes, unsigned flags);
  Status (*free_pinned)(void* memory);
  Status (*allocate)(Address* address, std::size_t bytes);
  Status (*free)(Address address);
  Status (*export_memory)(IpcHandle* handle, Address address);
  Status (*import_memory)(Address* address, IpcHandle handle, unsigned flags);
  Status (*close_import)(Address address);
  Status (*stream_context)(CudaStream stream, Context* context);
  Status (*stream_is_capturing)(CudaStream stream, int* capturing);
  Status (*wait_value)(CudaStream stream, Address word, std::uint32_t value, unsigned flags);
  Status (*write_value)(CudaStream stream, Address word, std::uint32_t value, unsigned flags);
};

/// Loads the driver at the first call. Throws if there is none, or if it finds no GPU.
const Driver& driver();

/// Throws the error "cannot `doing`: REASON" unless `status` is 0.
void check(Status status, std::string_view doing);

inline Address address_of(const void* memory) { return reinterpret_cast<std::uintptr_t>(memory); }

/// Makes a context the calling thread's current one, for as long as this object lives.
class CurrentContext {
 public:
  explicit CurrentContext(Context context) { check(driver().push_context(context), "use the CUDA context"); }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    Context popped = nullptr;
    driver().pop_context(&popped);
  }
};

}  // namespace troupe::cuda
