#include "platform/cuda/driver.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <troupe/error.hpp>

namespace troupe::cuda {
namespace {

Error driver_failure(const Driver& loaded, Status status, std::string_view doing) {
  const char* text = nullptr;
  loaded.error_string(status, &text);
  return {ErrorCode::system,
          fmt::format("cannot {}: {} (CUDA error {})", doing, text != nullptr ? text : "unknown", status)};
}

Driver load() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr)
    throw Error(ErrorCode::system, fmt::format("a call on GPU memory needs NVIDIA's driver: {}", dlerror()));
  const auto find = [library]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function != nullptr) return;
    throw Error(ErrorCode::system,
                fmt::format("NVIDIA's driver lacks {}; Troupe needs CUDA 12 or later", name));
  };
  Driver loaded{};
  find(loaded.init, "cuInit");
  find(loaded.error_string, "cuGetErrorString");
  find(loaded.push_context, "cuCtxPushCurrent_v2");
  find(loaded.pop_context, "cuCtxPopCurrent_v2");
  find(loaded.context_id, "cuCtxGetId");
  find(loaded.context_device, "cuCtxGetDevice");
  find(loaded.device_attribute, "cuDeviceGetAttribute");
  find(loaded.pointer_attributes, "cuPointerGetAttributes");
  find(loaded.load_module, "cuModuleLoadData");
  find(loaded.find_function, "cuModuleGetFunction");
  find(loaded.launch, "cuLaunchKernel");
  find(loaded.allocate_pinned, "cuMemHostAlloc");
  find(loaded.free_pinned, "cuMemFreeHost");
  find(loaded.allocate, "cuMemAlloc_v2");
  find(loaded.free, "cuMemFree_v2");
  find(loaded.export_memory, "cuIpcGetMemHandle");
  find(loaded.import_memory, "cuIpcOpenMemHandle_v2");
  find(loaded.close_import, "cuIpcCloseMemHandle");
  find(loaded.stream_context, "cuStreamGetCtx");
  find(loaded.stream_is_capturing, "cuStreamIsCapturing");
  find(loaded.wait_value, "cuStreamWaitValue32_v2");
  find(loaded.write_value, "cuStreamWriteValue32_v2");
  if (const Status status = loaded.init(0)) throw driver_failure(loaded, status, "initialise CUDA");
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load();
  return loaded;
}

void check(Status status, std::string_view doing) {
  if (status != 0) throw driver_failure(driver(), status, doing);
}

}  // namespace troupe::cuda
