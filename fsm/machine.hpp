// Runs a transition table. `fire` is the only place where an actor's state changes.
#pragma once

#include <algorithm>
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

  /// A simulation points this at a count for each row. It has one thread.
  static inline std::uint64_t* tally = nullptr;

  [[nodiscard]] State state() const { return state_; }

  /// Takes the first row for this state and event whose guard holds, and gives its action for the actor to
  /// carry out. The actor answers `holds(guard)` and `name()`, and hears of the row through `trace(row)`.
  template <class Actor>
  [[gnu::always_inline]] typename Kind::Action fire(Event event, Actor& actor) {
    return choose<0>(event, actor);
  }

 private:
  // Unrolled, so that a constant event leaves only a few comparisons of the state, each with its own action.
  template <std::size_t choice, class Actor>
  [[gnu::always_inline]] typename Kind::Action choose(Event event, Actor& actor) {
    if constexpr (choice < most_choices) {
      const Choices& choices = choices_by_event[index(event)];
      if (choice >= choices.count) refuse(event, actor);
      const std::size_t at = choices.rows[choice];
      const Row<Kind>& row = table[at];
      if (row.from != state_ || (row.guard != Kind::Guard::always && !actor.holds(row.guard)))
        return choose<choice + 1>(event, actor);
      state_ = row.to;
      if (tally != nullptr) [[unlikely]]
        ++tally[at];
      actor.trace(row);
      return row.action;
    } else {
      refuse(event, actor);
    }
  }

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

  /// The rows of one event.
  struct Choices {
    std::size_t count = 0;
    std::array<std::uint8_t, most_values> rows{};
  };

  static constexpr auto choices_by_event = [] {
    std::array<Choices, most_values> all{};
    for (std::size_t at = 0; at < table.size(); ++at) {
      Choices& choices = all.at(index(table[at].event));
      choices.rows.at(choices.count++) = static_cast<std::uint8_t>(at);
    }
    return all;
  }();

  static constexpr std::size_t most_choices = std::ranges::max(choices_by_event, {}, &Choices::count).count;

  State state_{};
};

}  // namespace troupe::fsm
