// Prepared calls. A troupe.Preparer has the same calls as a troupe.Communicator, so one template binds each
// call for both. It passes what the C++ call returns to `to_python`.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <troupe/prepared.hpp>

#include "future.hpp"
#include "operator_safety.hpp"

namespace troupe::python {

/// The C++ object behind troupe.Prepared. The GIL guards every member.
class PyPrepared {
 public:
  template <class T>
  PyPrepared(Prepared<T> call, PyFuture::CancelMode cancel_mode, CallResources&& resources, std::size_t bytes)
      : resources_(std::make_shared<CallResources>(std::move(resources))),
        start_([shared = share_handle(std::move(call))] { return erase_type(shared->start()); }),
        bytes_(bytes),
        cancel_mode_(cancel_mode) {}

  PyFuture start();

 private:
  /// Each start shares them, since it may outlive this object.
  std::shared_ptr<const CallResources> resources_;
  std::function<std::unique_ptr<AnyFuture>()> start_;
  std::size_t bytes_;
  PyFuture::CancelMode cancel_mode_;
  bool is_starting_ = false;
};

// `bytes` is the size of the call's largest buffer.
template <class T>
PyFuture to_python(Future<T> call, PyFuture::CancelMode cancel_mode, CallResources&& resources,
                   std::size_t /*bytes*/) {
  return {erase_type(std::move(call)), cancel_mode, std::move(resources)};
}
template <class T>
PyPrepared to_python(Prepared<T> call, PyFuture::CancelMode cancel_mode, CallResources&& resources,
                     std::size_t bytes) {
  return {std::move(call), cancel_mode, std::move(resources), bytes};
}

/// Makes a call by running `make`, and returns its troupe.Future or troupe.Prepared, which then takes
/// `resources` over.
template <class Make>
auto make_call(PyFuture::CancelMode cancel_mode, CallResources& resources, Make make) {
  const std::size_t bytes = std::max(resources.first.items().bytes(), resources.second.items().bytes());
  // A call on GPU memory may wait for other ranks before it returns, whatever its size.
  const bool may_wait = resources.first.stream() || resources.second.stream();
  auto call = without_gil_if_large(may_wait ? SIZE_MAX : bytes, make);
  return to_python(std::move(call), cancel_mode, std::move(resources), bytes);
}

}  // namespace troupe::python
