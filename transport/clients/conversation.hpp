// Words and doorbells on a client's Unix socket. It never blocks. The doorbell is not an eventfd, which both
// parties would share and either could jam.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "messages/gateway.hpp"
#include "platform/system.hpp"

namespace troupe::gateway {

/// The socket address of a gateway's name or, if that has a slash, of the path.
std::string address_of(const std::string& name);

struct Heard {
  Word word;
  Descriptor file;
};

/// One thread may listen while another speaks.
class Conversation {
 public:
  Conversation(int socket, std::size_t longest_word)
      : socket_(socket), longest_word_(longest_word), hidden_(socket) {}

  void say(const Word& word, std::shared_ptr<const Descriptor> file = nullptr);
  void ring();
  /// Sends what the socket will take. If the other end has gone, `listen` says so.
  void flush();
  [[nodiscard]] std::size_t unsaid() const { return outgoing_.size(); }

  /// Reads once. Throws std::system_error at the end of the stream, and an Error at nonsense.
  std::vector<Heard> listen();

 private:
  struct Outgoing {
    std::string bytes;
    std::shared_ptr<const Descriptor> file;
  };

  void queue(const std::string& text, std::shared_ptr<const Descriptor> file);

  int socket_;
  std::size_t longest_word_;
  HiddenFromChildren hidden_;
  std::deque<Outgoing> outgoing_;
  std::size_t sent_ = 0;
  std::string incoming_;
  std::deque<Descriptor> files_;
};

}  // namespace troupe::gateway
