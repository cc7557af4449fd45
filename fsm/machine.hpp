// Runs a transition table. `fire` is the only place where an actor's state changes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <troupe/error.hpp>

namespace troupe::fsm {

/// `Kind` names an actor's enums: State, Event, Guard (with `always`) and Action.
template <class Kind>
struct Row {
  typename Kind::State from;
  typename Kind::Event event;
  typename Kind::Guard guard;
  typename Kind::Action action;
  typename Kind::State to;
};

Error no_transition(std::string_view actor, std::string_view state, std::string_view event);

/// Such as "open --put [last_credit] / transmit--> full".
template <class Kind>
std::string describe(const Row<Kind>& row) {
  std::string text = std::string(name_of(row.from)) + " --" + std::string(name_of(row.event));
  if (row.guard != Kind::Guard::always) text += " [" + std::string(name_of(row.guard)) + "]";
  return text + " / " + std::string(name_of(row.action)) + "--> " + std::string(name_of(row.to));
}

template <class Kind, const auto& table>
class Machine {
 public:
  using State = typename Kind::State;
  using Event = typename Kind::Event;

  [[nodiscard]] State state() const { return state_; }

  /// Takes the first row for this state and event whose guard holds, and gives its action for the actor to
  /// carry out. The actor answers `holds(guard)` and `name()`, and hears of the row through `trace(row)`.
  template <class Actor>
  [[gnu::always_inline]] typename Kind::Action fire(Event event, Actor& actor) {
    for (std::size_t at = first_rows[index(state_)][index(event)]; at < table.size(); ++at) {
      const Row<Kind>& row = table[at];
      if (row.from != state_ || row.event != event) continue;
      if (row.guard != Kind::Guard::always && !actor.holds(row.guard)) continue;
      state_ = row.to;
      actor.trace(row);
      return row.action;
    }
    refuse(event, actor);
  }

 private:
  template <class Actor>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(Event event, const Actor& actor) const {
    throw no_transition(actor.name(), name_of(state_), name_of(event));
  }

  static constexpr std::size_t most_values = 16;
  static_assert(table.size() < 255);

  template <class Enum>
  static constexpr std::size_t index(Enum value) {
    return static_cast<std::size_t>(value);
  }

  static constexpr auto first_rows = [] {
    std::array<std::array<std::uint8_t, most_values>, most_values> first{};
    for (auto& events : first) events.fill(table.size());
    for (std::size_t at = table.size(); at-- > 0;) {
      first.at(index(table[at].from)).at(index(table[at].event)) = static_cast<std::uint8_t>(at);
    }
    return first;
  }();

  State state_{};
};

}  // namespace troupe::fsm
