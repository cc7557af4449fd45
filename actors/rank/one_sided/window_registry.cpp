#include "actors/rank/one_sided/window_registry.hpp"

namespace troupe {

void WindowRegistry::add_window(const WindowRef& window) {
  has_had_window_ = true;
  by_id_[window->id()] = window;
  by_address_[window->data()] = window;
}

void WindowRegistry::remove_window(std::uint64_t id) {
  const auto window = by_id_.extract(id);
  if (!window) return;
  by_address_.erase(window.mapped()->data());
  for (auto& [port, exposure] : exposures_) {
    if (exposure.local.erase(id) > 0) port->notify(WindowWithdrawn{id});
  }
}

WindowRegistry::WindowRef WindowRegistry::find(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

WindowRegistry::WindowRef WindowRegistry::containing(const CallBuffer& buffer) const {
  const auto after = by_address_.upper_bound(buffer.data);
  if (after == by_address_.begin() || buffer.bytes == 0 || buffer.layout != nullptr) return nullptr;
  const auto& [start, window] = *std::prev(after);
  const auto offset = reinterpret_cast<std::uintptr_t>(buffer.data) - reinterpret_cast<std::uintptr_t>(start);
  return is_in_bounds(offset, buffer.bytes, window->bytes()) ? window : nullptr;
}

WindowRegistry::Access WindowRegistry::access(Port& port, const WindowRef& window) {
  if (!port.is_open()) return port.ended() ? Access::staged : Access::pending;
  if (port.window_path() == WindowPath::none || !by_id_.contains(window->id())) return Access::staged;
  const auto [entry, is_new] = exposures_[&port].local.try_emplace(window->id(), Access::pending);
  if (is_new) port.tell(Expose{window});
  return entry->second;
}

const WindowExposed* WindowRegistry::peer_window(Port& port, std::uint64_t id) const {
  const auto exposure = exposures_.find(&port);
  if (exposure == exposures_.end()) return nullptr;
  const auto found = exposure->second.remote.find(id);
  return found == exposure->second.remote.end() ? nullptr : &found->second;
}

bool WindowRegistry::on_notice(Port& port, const Notice& notice, bool mutual) {
  if (mutual) exposures_[&port].one_sided = true;
  if (const auto* exposed = std::get_if<WindowExposed>(&notice)) {
    const bool direct = exposed->direct && (exposed->mapped || port.window_path() == WindowPath::rdma);
    if (direct) exposures_[&port].remote.try_emplace(exposed->window, *exposed);
    // Expose this rank's part before answering, so that the peer has both notices when its call resumes.
    if (const WindowRef counterpart = find(exposed->window); counterpart && mutual) access(port, counterpart);
    port.notify(WindowAttached{exposed->window, direct});
  } else if (const auto* attached = std::get_if<WindowAttached>(&notice)) {
    std::map<std::uint64_t, Access>& local = exposures_[&port].local;
    if (local.contains(attached->window)) {
      local[attached->window] = attached->direct ? Access::direct : Access::staged;
    } else if (!attached->direct) {
      port.tell(Withdraw{attached->window});
    }
  } else if (const auto* withdrawn = std::get_if<WindowWithdrawn>(&notice)) {
    exposures_[&port].remote.erase(withdrawn->window);
    // The owner's link keeps the window until this answer, to serve the copies that are already on their way.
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
  exposures_.clear();
}

void WindowRegistry::make_private(const Exposure& exposure) {
  for (const auto& [id, access] : exposure.local) {
    try {
      by_id_.at(id)->cut_off();
    } catch (const Error& error) {
      log(LogLevel::warn, error.what());
    }
  }
}

void WindowRegistry::block_peer_puts() {
  for (const auto& [port, exposure] : exposures_) {
    if (exposure.one_sided) make_private(exposure);
  }
}

void WindowRegistry::cut_off() {
  for (const auto& [port, exposure] : exposures_) port->tell(RevokeAccess{});
  for (const auto& [port, exposure] : exposures_) make_private(exposure);
  retire();
}

}  // namespace troupe
