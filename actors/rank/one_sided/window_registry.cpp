#include "actors/rank/one_sided/window_registry.hpp"

namespace troupe {

void WindowRegistry::adopt(const Own& window) {
  ever_used_ = true;
  by_id_[window->id()] = window;
  by_address_[window->data()] = window;
}

void WindowRegistry::forget(std::uint64_t id) {
  const auto window = by_id_.extract(id);
  if (!window) return;
  by_address_.erase(window.mapped()->data());
  for (auto& [port, shared] : shared_) {
    if (shared.mine.erase(id) > 0) port->notify(WindowWithdrawn{id});
  }
}

WindowRegistry::Own WindowRegistry::find(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

WindowRegistry::Own WindowRegistry::containing(const Buffer& buffer) const {
  const auto after = by_address_.upper_bound(buffer.data);
  if (after == by_address_.begin() || buffer.bytes == 0) return nullptr;
  const auto& [start, window] = *std::prev(after);
  const auto offset = reinterpret_cast<std::uintptr_t>(buffer.data) - reinterpret_cast<std::uintptr_t>(start);
  return lies_within(offset, buffer.bytes, window->bytes()) ? window : nullptr;
}

WindowRegistry::Access WindowRegistry::access(Port& port, const Own& window) {
  if (!port.is_open()) return port.ended() ? Access::staged : Access::pending;
  if (port.window_path() == WindowPath::none || !by_id_.contains(window->id())) return Access::staged;
  const auto [entry, is_new] = shared_[&port].mine.try_emplace(window->id(), Access::pending);
  if (is_new) port.tell(Expose{window});
  return entry->second;
}

const WindowExposed* WindowRegistry::peers(Port& port, std::uint64_t id) const {
  const auto shared = shared_.find(&port);
  if (shared == shared_.end()) return nullptr;
  const auto found = shared->second.theirs.find(id);
  return found == shared->second.theirs.end() ? nullptr : &found->second;
}

bool WindowRegistry::hear(Port& port, const Notice& notice, bool mutual) {
  if (mutual) shared_[&port].one_sided = true;
  if (const auto* exposed = std::get_if<WindowExposed>(&notice)) {
    const bool direct = exposed->direct && (exposed->mapped || port.window_path() == WindowPath::rdma);
    if (direct) shared_[&port].theirs.try_emplace(exposed->window, *exposed);
    // Before the answer, so that the peer has both when it goes on.
    if (const Own twin = find(exposed->window); twin && mutual) access(port, twin);
    port.notify(WindowAttached{exposed->window, direct});
  } else if (const auto* attached = std::get_if<WindowAttached>(&notice)) {
    std::map<std::uint64_t, Access>& mine = shared_[&port].mine;
    if (mine.contains(attached->window)) {
      mine[attached->window] = attached->direct ? Access::direct : Access::staged;
    } else if (!attached->direct) {
      port.tell(Withdraw{attached->window});
    }
  } else if (const auto* withdrawn = std::get_if<WindowWithdrawn>(&notice)) {
    shared_[&port].theirs.erase(withdrawn->window);
    // The owner keeps it registered until this, since RDMA to a stale key would break the connection.
    if (port.window_path() == WindowPath::rdma) port.notify(WindowAttached{withdrawn->window, false});
  } else {
    return false;
  }
  return true;
}

void WindowRegistry::retire() {
  for (const auto& [id, window] : by_id_) window->retire();
  by_id_.clear();
  by_address_.clear();
  shared_.clear();
}

void WindowRegistry::make_private(const Shared& shared) {
  for (const auto& [id, access] : shared.mine) {
    try {
      by_id_.at(id)->cut_off();
    } catch (const Error& error) {
      log(LogLevel::warn, error.what());
    }
  }
}

void WindowRegistry::stop_puts() {
  for (const auto& [port, shared] : shared_) {
    if (shared.one_sided) make_private(shared);
  }
}

void WindowRegistry::cut_off() {
  for (const auto& [port, shared] : shared_) port->tell(RevokeAccess{});
  for (const auto& [port, shared] : shared_) make_private(shared);
  retire();
}

}  // namespace troupe
