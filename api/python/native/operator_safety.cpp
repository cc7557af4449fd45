#include "operator_safety.hpp"

#include <thread>
#include <troupe/error.hpp>

namespace troupe::python {
namespace {

thread_local bool runs_operator = false;

}  // namespace

InsideOperator::InsideOperator() : was_inside_(std::exchange(runs_operator, true)) {}
InsideOperator::~InsideOperator() { runs_operator = was_inside_; }

bool is_inside_operator() { return is_operator_in_use() && runs_operator; }

void throw_if_inside_operator() {
  if (!is_inside_operator()) return;
  throw Error(ErrorCode::invalid_argument,
              "an operator must not wait for Troupe, because it runs on the thread that moves the data");
}

void destroy_handle(std::shared_ptr<void> handle) {
  if (is_inside_operator()) {
    std::thread([handle = std::move(handle)]() mutable { handle.reset(); }).detach();
  } else if (is_operator_in_use()) {
    // The stable ABI cannot tell whether this thread holds the GIL, so take it in order to release it. If
    // Python is exiting, this does nothing, but then no operator waits for the GIL either.
    with_gil([&] {
      const WithoutGil released;
      handle.reset();
    });
  }
}

}  // namespace troupe::python
