// The RDMA devices that one event loop uses. This reads their events: completions, which it passes to the
// queue pairs, and the asynchronous events by which a device reports its own death and changes to its ports.
#pragma once

#include <asio/steady_timer.hpp>
#include <map>
#include <set>

#include "messages/rdma.hpp"
#include "transport/verbs/device.hpp"

namespace troupe::verbs {

/// It must be owned by a shared_ptr, and only the thread that is running the event loop may call it.
class DeviceSet : public std::enable_shared_from_this<DeviceSet> {
 public:
  class Observer {
   public:
    /// `ports` or `find` may now give something else.
    virtual void on_ports_changed() = 0;

   protected:
    ~Observer() = default;
  };

  /// Opens no device yet.
  explicit DeviceSet(asio::io_context& io) : io_(io), search_timer_(io) {}

  /// Opens the host's devices at the first call, and throws if there are some but none can be opened.
  void open();
  /// The ports of all the devices that are alive, whether active or not.
  [[nodiscard]] const std::vector<RdmaPort>& ports() const { return ports_; }
  /// Null if there is no such device, or it has died.
  [[nodiscard]] std::shared_ptr<Device> find(const std::string& name) const;
  void observe(std::weak_ptr<Observer> observer);

 private:
  struct Watched;

  void add(const std::shared_ptr<Device>& device);
  /// Runs `read` whenever that descriptor of the device is readable. An exception means that the device has
  /// died.
  void watch(const std::shared_ptr<Watched>& watched, std::size_t descriptor,
             void (DeviceSet::*read)(const Device&));
  void read_completion_events(const Device& device);
  void read_async_events(const Device& device);
  void drop(const std::string& name, const Error& cause);
  void read_all_ports();
  /// A device that returns, as after a reset of its driver, raises no event, so this keeps looking for it.
  void search_for_missing();

  asio::io_context& io_;
  bool is_open_ = false;
  std::map<std::string, std::shared_ptr<Watched>> devices_;
  std::set<std::string> missing_;
  std::vector<RdmaPort> ports_;
  std::vector<std::weak_ptr<Observer>> observers_;
  asio::steady_timer search_timer_;
};

}  // namespace troupe::verbs
