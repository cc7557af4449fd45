#include "actors/rank/blame.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void Blame::hear(Port& from, const Notice& notice) {
  const auto note_asker = [&](const Signature& call) {
    askers_.try_emplace(&from, Asker{0, ports_.rank()}).first->second.call = call.call;
  };
  if (const auto* probe = std::get_if<Probe>(&notice)) note_asker(probe->call);
  if (const auto* settle = std::get_if<Settle>(&notice)) note_asker(settle->call);
  if (const auto* held_up = std::get_if<HeldUp>(&notice)) {
    if (held_up->by < 0 || held_up->by >= ports_.size()) {
      throw Error(ErrorCode::protocol, fmt::format("rank {} blames a rank that does not exist", from.peer()),
                  {from.peer()});
    }
    heard_[from.peer()] = held_up->by;
  }
}

int Blame::behind(const Port& port) const {
  const auto heard = heard_.find(port.peer());
  // A chain that comes back to this rank has no end.
  return heard == heard_.end() || heard->second == ports_.rank() ? port.peer() : heard->second;
}

void Blame::pass_on(const Port* awaited, std::uint64_t last_finished) {
  for (auto entry = askers_.begin(); entry != askers_.end();) {
    auto& [port, asker] = *entry;
    const bool served = asker.call <= last_finished;
    const int suspect = served || awaited == nullptr ? ports_.rank() : behind(*awaited);
    if (std::exchange(asker.told, suspect) != suspect) port->notify(HeldUp{suspect});
    entry = served ? askers_.erase(entry) : std::next(entry);
  }
}

}  // namespace troupe
