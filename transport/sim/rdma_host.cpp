#include "transport/sim/rdma_host.hpp"

#include <cerrno>

#include "transport/rdma/rdma_link.hpp"
#include "transport/sim/sim_supervisor.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

Async<> finish_connect(std::shared_ptr<ConnectionLink> channel, std::shared_ptr<RegionTable> regions,
                       Geometry geometry, std::shared_ptr<WindowRegions> windows,
                       std::function<void(std::shared_ptr<Link>)> on_done) {
  const auto peer = std::get<RdmaChannel>(co_await channel->read_message());
  on_done(make_rdma_link(std::move(channel), std::make_unique<RdmaSlots>(regions, geometry), peer.inbox,
                         std::move(windows)));
}

}  // namespace

// The linker redirects timerfd_create to this function: see CMakeLists.txt. A timerfd would fire in real
// time. Without one, Asio compares its timers with the virtual clock whenever it is polled.
int no_timerfd(int clock, int flags) asm("__wrap_timerfd_create");
int no_timerfd(int /*clock*/, int /*flags*/) {
  errno = ENOSYS;
  return -1;
}

RdmaHost::RdmaHost(Process& process, asio::io_context& io, const RdmaFaults& faults)
    : process_(process),
      io_(io),
      faults_(faults),
      devices_{std::make_shared<SimDevice>("sim0"), std::make_shared<SimDevice>("sim1")},
      pool_(std::make_shared<PacketPool>()),
      windows_(std::make_shared<WindowRegions>()) {}

std::shared_ptr<Link> RdmaHost::accept(std::shared_ptr<Pipe> pipe, Geometry geometry) {
  const auto supervisor = SimSupervisor::start(*this, std::move(pipe), nullptr);
  std::shared_ptr<ConnectionLink> channel = supervisor->connection().open_channel();
  auto slots = std::make_unique<RdmaSlots>(supervisor->regions(), geometry);
  // Both ends fill a new table in the same way, so their inboxes get the same id.
  const std::uint32_t inbox = slots->inbox.id();
  channel->write_message(RdmaChannel{inbox});
  return make_rdma_link(std::move(channel), std::move(slots), inbox, windows_);
}

void RdmaHost::connect(std::shared_ptr<Pipe> pipe, Geometry geometry,
                       std::function<void(std::shared_ptr<Link>)> on_done) {
  SimSupervisor::start(
      *this, std::move(pipe),
      [this, geometry, on_done = std::move(on_done)](SimSupervisor& supervisor,
                                                     std::shared_ptr<ConnectionLink> channel) {
        if (!channel) return on_done(nullptr);
        launch(io_, finish_connect(std::move(channel), supervisor.regions(), geometry, windows_, on_done),
               [](const std::exception_ptr& thrown) {
                 if (thrown) std::rethrow_exception(thrown);
               });
      });
}

bool RdmaHost::before_sleep() {
  if (io_.poll() > 0) {
    // The only timer is that of a link that is closing, which sets itself again for a millisecond later.
    timers_due_ = deadline_after(2ms);
    if (!std::exchange(is_wake_scheduled_, true)) wake_for_timers();
    return true;
  }
  std::erase_if(connections_, [](const auto& weak) { return weak.expired(); });
  for (const std::weak_ptr<Connection>& weak : connections_) {
    SocketPoller& poller = weak.lock()->rdma_poller();
    if (poller.watched_links > 0) poller.arm();
  }
  return false;
}

// Any event gives the process's loop a turn.
void RdmaHost::wake_for_timers() {
  process_.after(process_.simulator.rng.between(2ms, 20ms), [this] {
    is_wake_scheduled_ = Clock::now() < timers_due_;
    if (is_wake_scheduled_) wake_for_timers();
  });
}

}  // namespace troupe::sim
