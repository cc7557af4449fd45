#include "transport/verbs/device_set.hpp"

#include <fmt/core.h>

#include <asio/posix/stream_descriptor.hpp>

#include "platform/os/log.hpp"
#include "transport/verbs/port_table.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

struct DeviceSet::Watched {
  Watched(asio::io_context& io, std::shared_ptr<Device> opened)
      : device(std::move(opened)), descriptors{Descriptor(io), Descriptor(io)} {}
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  // The descriptors are borrowed from the device, which closes them.
  ~Watched() {
    for (Descriptor& each : descriptors) each.release();
  }

  using Descriptor = asio::posix::stream_descriptor;
  std::shared_ptr<Device> device;
  std::array<Descriptor, 2> descriptors;
};

void DeviceSet::open() {
  if (is_open_) return;
  for (const std::shared_ptr<Device>& device : open_devices()) add(device);
  is_open_ = true;
  read_all_ports();
}

std::shared_ptr<Device> DeviceSet::find(const std::string& name) const {
  const auto found = devices_.find(name);
  return found == devices_.end() ? nullptr : found->second->device;
}

void DeviceSet::observe(std::weak_ptr<Observer> observer) {
  std::erase_if(observers_, std::mem_fn(&std::weak_ptr<Observer>::expired));
  observers_.push_back(std::move(observer));
}

void DeviceSet::add(const std::shared_ptr<Device>& device) {
  const auto watched = std::make_shared<Watched>(io_, device);
  watched->descriptors[0].assign(device->channel()->fd);
  watched->descriptors[1].assign(device->context()->async_fd);
  watch(watched, 0, &DeviceSet::read_completion_events);
  watch(watched, 1, &DeviceSet::read_async_events);
  devices_[device->name()] = watched;
  missing_.erase(device->name());
}

void DeviceSet::watch(const std::shared_ptr<Watched>& watched, std::size_t descriptor,
                      void (DeviceSet::*read)(const Device&)) {
  watched->descriptors.at(descriptor)
      .async_wait(Watched::Descriptor::wait_read,
                  [this, weak = std::weak_ptr(watched), descriptor, read](asio::error_code /*cancelled*/) {
                    const auto alive = weak.lock();
                    if (!alive) return;
                    const auto self = shared_from_this();
                    try {
                      (this->*read)(*alive->device);
                      watch(alive, descriptor, read);
                    } catch (const Error& error) {
                      drop(alive->device->name(), error);
                      read_all_ports();
                    }
                  });
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): `watch` takes a member
void DeviceSet::read_completion_events(const Device& device) { QueuePair::dispatch_events(device); }

// An event about a queue pair needs no handling, because its receives then complete with an error.
void DeviceSet::read_async_events(const Device& device) {
  bool has_events = false;
  for (ibv_async_event event{}; ibv_get_async_event(device.context(), &event) == 0; has_events = true) {
    ibv_ack_async_event(&event);
    const std::string what = ibv_event_type_str(event.event_type);
    if (event.event_type == IBV_EVENT_DEVICE_FATAL) throw Error(ErrorCode::system, what);
    log(LogLevel::info, fmt::format("RDMA device {} reports: {}", device.name(), what));
  }
  if (errno != EAGAIN && errno != EINTR) throw system_failure("read an RDMA event", errno);
  if (has_events) read_all_ports();
}

void DeviceSet::drop(const std::string& name, const Error& cause) {
  log(LogLevel::info, fmt::format("RDMA device {} has failed: {}", name, cause.what()));
  missing_.insert(name);
  devices_.erase(name);
  search_for_missing();
}

void DeviceSet::read_all_ports() {
  ports_.clear();
  for (const auto& [name, watched] : std::map(devices_)) {
    try {
      std::ranges::move(read_ports(watched->device->context()), std::back_inserter(ports_));
    } catch (const Error& error) {
      drop(name, error);
    }
  }
  for (const std::weak_ptr<Observer>& each : std::vector(observers_)) {
    if (const auto observer = each.lock()) observer->on_ports_changed();
  }
}

void DeviceSet::search_for_missing() {
  search_timer_.expires_after(std::chrono::seconds(2));
  search_timer_.async_wait([this, weak = weak_from_this()](asio::error_code cancelled) {
    const auto self = weak.lock();
    if (!self || cancelled) return;
    const std::size_t known = devices_.size();
    try {
      for (const auto& device :
           open_devices([this](const std::string& name) { return missing_.contains(name); }))
        add(device);
    } catch (...) {
      log(LogLevel::info, as_error(std::current_exception()).what());
    }
    if (devices_.size() > known) read_all_ports();
    if (!missing_.empty()) search_for_missing();
  });
}

}  // namespace troupe::verbs
