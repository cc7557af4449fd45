#pragma once

#include <troupe/error.hpp>
#include <troupe/gateway.hpp>

namespace troupe::detail {

std::shared_ptr<ProducerEnd> open_producer(const std::string& name, const std::string& queue,
                                           const ProducerOptions& options);
std::shared_ptr<ConsumerEnd> open_consumer(const std::string& name, const std::string& queue,
                                           const ConsumerOptions& options);

template <class End>
const std::shared_ptr<End>& checked_handle(const std::shared_ptr<End>& end) {
  if (!end)
    throw Error(ErrorCode::invalid_argument, "the handle is empty: it was never opened, or was moved from");
  end->fork_guard.throw_if_inherited();
  return end;  // NOLINT(bugprone-return-const-ref-from-parameter): a temporary is refused below
}

template <class End>
void checked_handle(std::shared_ptr<End>&&) = delete;

}  // namespace troupe::detail
