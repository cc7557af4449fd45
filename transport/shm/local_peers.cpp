#include "transport/shm/local_peers.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <asio/use_awaitable.hpp>

#include "transport/sockets/fd_passing.hpp"

namespace troupe::shm {
namespace {

// The descriptors travel with one byte, whose bits say which of the three are included.
std::optional<Handles> try_receive_handles(Socket& socket) {
  std::uint8_t present = 0;
  std::optional<ReceivedData> received =
      receive_with_descriptors(socket.native_handle(), asio::buffer(&present, 1));
  if (!received) return std::nullopt;
  if (received->truncated) throw system_failure("receive a peer's shared memory", EMFILE);

  std::array<FileDescriptor, ReceivedData::max_descriptors> handles;
  auto next = received->descriptors.begin();
  for (std::size_t i = 0; i < handles.size() && next != received->descriptors.end(); ++i) {
    if ((present >> i & 1) != 0) handles.at(i) = std::move(*next++);
  }
  if (!handles[0]) throw Error(ErrorCode::protocol, "the peer sent no doorbell");
  return Handles{std::move(handles[0]), std::move(handles[1]), std::move(handles[2])};
}

}  // namespace

Async<Handles> receive_handles(Socket& socket) {
  while (true) {
    std::optional<Handles> handles = try_receive_handles(socket);
    if (handles) co_return std::move(*handles);
    co_await socket.async_wait(Socket::wait_read, asio::use_awaitable);
  }
}

LocalPeer::LocalPeer(asio::io_context& io, Handles& handles)
    : doorbell_(std::move(handles.doorbell)), process_(io) {
  if (handles.process) process_.assign(handles.process.release());
}

void LocalPeer::wake() const { eventfd_write(doorbell_.get(), 1); }

void LocalPeer::end_on_death(const std::shared_ptr<SocketLink>& link) {
  std::erase_if(links_, [](const auto& known) { return known.expired(); });
  links_.push_back(link);
  if (process_.is_open() && !std::exchange(watching_, true)) watch();
}

void LocalPeer::watch() {
  process_.async_wait(asio::posix::descriptor_base::wait_read,
                      [weak = weak_from_this()](asio::error_code error) {
                        if (const auto self = weak.lock(); self && !error) self->check_process();
                      });
}

// Asio reuses the state of a closed descriptor, so a wait can end on an event that was meant for another
// descriptor. The pidfd is therefore checked again.
void LocalPeer::check_process() {
  pollfd ended{process_.native_handle(), POLLIN, 0};
  if (::poll(&ended, 1, 0) <= 0) {
    watch();
    return;
  }
  watching_ = false;
  for (const auto& link : links_) {
    if (const auto alive = link.lock()) alive->drain_and_end();
  }
}

LocalPeers::LocalPeers(asio::io_context& io)
    : io_(io),
      doorbell_(io, static_cast<int>(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell"))),
      process_(syscall(SYS_pidfd_open, getpid(), 0)) {
  listen_for_doorbell();
}

// The doorbell only has to wake the loop, which then polls its rings, so the count is ignored.
void LocalPeers::listen_for_doorbell() {
  doorbell_.async_read_some(asio::buffer(&doorbell_count_, sizeof doorbell_count_),
                            [this](asio::error_code error, std::size_t) {
                              if (!error) listen_for_doorbell();
                            });
}

Async<> LocalPeers::send_handles(Socket& socket, int rings) {
  std::uint8_t present = 0;
  std::vector<int> numbers;
  const std::array handles{doorbell_.native_handle(), process_.get(), rings};
  for (std::size_t i = 0; i < handles.size(); ++i) {
    if (handles.at(i) < 0) continue;
    present |= static_cast<std::uint8_t>(1U << i);
    numbers.push_back(handles.at(i));
  }
  asio::error_code error;
  while (true) {
    send_with_descriptors(socket.native_handle(), asio::buffer(&present, 1), numbers, error);
    if (error != asio::error::would_block) break;
    co_await socket.async_wait(Socket::wait_write, asio::use_awaitable);
  }
  if (error) throw std::system_error(error, "pass descriptors to a peer");
}

std::shared_ptr<LocalPeer> LocalPeers::peer(int job_rank, Handles& handles) {
  auto known = peers_[job_rank].lock();
  if (!known) peers_[job_rank] = known = std::make_shared<LocalPeer>(io_, handles);
  return known;
}

}  // namespace troupe::shm
