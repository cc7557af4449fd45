#include "transport/shm/local_peers.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

namespace troupe::shm {

void LocalPeer::set_pidfd(FileDescriptor pidfd) {
  if (process_.is_open()) return;
  process_.assign(pidfd.get());
  pidfd.release();
}

void LocalPeer::wake() const { eventfd_write(doorbell_.get(), 1); }

void LocalPeer::end_on_death(Connection& connection) {
  std::erase_if(connections_,
                [&](const auto& known) { return known.expired() || known.lock().get() == &connection; });
  connections_.push_back(connection.weak_from_this());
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
  for (const auto& connection : connections_) {
    if (const auto alive = connection.lock()) alive->drain_and_end();
  }
}

LocalPeers::LocalPeers(asio::io_context& io)
    : io_(io),
      doorbell_(std::make_shared<FileDescriptor>(
          checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell"))),
      process_(std::make_shared<FileDescriptor>(syscall(SYS_pidfd_open, getpid(), 0))),
      doorbell_reader_(io, doorbell_->get()) {
  listen_for_doorbell();
}

// The doorbell only has to wake the loop, which then polls its rings, so the count is ignored.
void LocalPeers::listen_for_doorbell() {
  doorbell_reader_.async_read_some(asio::buffer(&doorbell_count_, sizeof doorbell_count_),
                                   [this](asio::error_code error, std::size_t) {
                                     if (!error) listen_for_doorbell();
                                   });
}

SharedDescriptors LocalPeers::own_handles(bool with_pidfd) const {
  return with_pidfd && *process_ ? SharedDescriptors{doorbell_, process_} : SharedDescriptors{doorbell_};
}

std::shared_ptr<LocalPeer> LocalPeers::peer(int job_rank, std::vector<FileDescriptor> handles) {
  if (handles.empty()) throw Error(ErrorCode::protocol, "the peer sent no doorbell");
  auto known = peers_[job_rank].lock();
  if (!known) peers_[job_rank] = known = std::make_shared<LocalPeer>(io_, std::move(handles[0]));
  if (handles.size() > 1) known->set_pidfd(std::move(handles[1]));
  return known;
}

}  // namespace troupe::shm
