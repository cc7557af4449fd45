#include "actors/rank/membership/overlay.hpp"

namespace troupe {

void open_overlay(Ports& ports) {
  const int size = ports.size();
  for (int distance = 1; distance < size; distance *= 2) {
    ports.at(Lane::control, (ports.rank() + distance) % size);
    ports.at(Lane::control, (ports.rank() + size - distance) % size);
  }
}

std::vector<int> unanswered_neighbours(const Ports& ports) {
  std::vector<int> ranks;
  for (const auto& port : ports.created(Lane::control)) {
    if (!port->has_heard_from_peer()) ranks.push_back(port->peer());
  }
  std::ranges::sort(ranks);
  return ranks;
}

bool repair_overlay(Ports& ports) {
  for (int distance = 1; distance < ports.size(); ++distance) {
    if (!ports.at(Lane::control, (ports.rank() + distance) % ports.size()).ended()) return true;
  }
  return false;
}

}  // namespace troupe
