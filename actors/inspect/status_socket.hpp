// The abstract Unix socket by which `troupe status` finds a rank.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "messages/status.hpp"
#include "transport/io_context.hpp"

namespace troupe {

class StatusSocket {
 public:
  /// Each caller of this user is sent what `answer` gives. With no `answer`, the name alone speaks.
  /// A rank that cannot have the socket goes unlisted.
  StatusSocket(asio::io_context& io, const RankIdentity& identity, std::function<std::string()> answer = {});
  ~StatusSocket();

 private:
  struct Open;

  std::unique_ptr<Open> open_;
};

}  // namespace troupe
