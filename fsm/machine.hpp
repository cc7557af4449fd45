// A table-driven state machine. A protocol lists its transitions as rows of a table, and its owner (usually
// an actor) holds a Machine and fires events at it. Machine::fire is the only place where the state changes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <troupe/error.hpp>
#include <type_traits>

#include "messages/enum_names.hpp"

namespace troupe::fsm {

/// One transition: in state `from`, if `event` happens and `guard` holds, go to `to` and do `action`.
/// `Protocol` is a struct that declares four enums: State, Event, Guard and Action. The first value of State
/// is the initial state. Guard must have the value `always`, for a row with no condition.
template <class Protocol>
struct Row {
  typename Protocol::State from;
  typename Protocol::Event event;
  typename Protocol::Guard guard;
  typename Protocol::Action action;
  typename Protocol::State to;
};

/// The name of a state, event, guard or action. Traces and status reports show these names.
template <class Enum>
  requires std::is_enum_v<Enum>
constexpr std::string_view name_of(Enum value) {
  return enum_name(value);
}

/// Formats a row, for example as "open --put [last_credit] / transmit--> full".
template <class Protocol>
std::string describe(const Row<Protocol>& row) {
  std::string text = std::string(name_of(row.from)) + " --" + std::string(name_of(row.event));
  if (row.guard != Protocol::Guard::always) text += " [" + std::string(name_of(row.guard)) + "]";
  return text + " / " + std::string(name_of(row.action)) + "--> " + std::string(name_of(row.to));
}

/// Makes the error for an event that a table has no row for, which is always a bug in Troupe.
Error no_transition(std::string_view owner, std::string_view state, std::string_view event);

/// How many times `no_transition` was called in this process. The tests' simulator checks this count, since
/// the error itself can go unseen: an actor that has already failed does not report a second error.
std::uint64_t missing_transitions();

/// The current state of one instance of a protocol. `table` is a constexpr array of Row<Protocol>.
template <class Protocol, const auto& table>
class Machine {
 public:
  using State = typename Protocol::State;
  using Event = typename Protocol::Event;

  /// Null, except in a single-threaded test that measures coverage, which points it at a counter for each
  /// row.
  static inline std::uint64_t* row_counts = nullptr;

  [[nodiscard]] State state() const { return state_; }

  /// Takes the first row for the current state and `event` whose guard holds, moves to its next state, and
  /// returns its action for the owner to carry out. Throws if there is no such row. The owner must provide
  /// `holds(guard)`, `name()` for the error's text, and `trace(row)`, which is called with each row that is
  /// taken.
  template <class Owner>
  [[gnu::always_inline]] typename Protocol::Action fire(Event event, Owner& owner) {
    return try_candidate<0>(event, owner);
  }

 private:
  // The search is unrolled by recursion, so that a constant event compiles to a few comparisons of the state.
  template <std::size_t candidate, class Owner>
  [[gnu::always_inline]] typename Protocol::Action try_candidate(Event event, Owner& owner) {
    if constexpr (candidate < max_candidates) {
      const Candidates& candidates = candidates_by_event[index(event)];
      if (candidate >= candidates.count) throw_no_transition(event, owner);
      const std::size_t at = candidates.rows[candidate];
      const Row<Protocol>& row = table[at];
      if (row.from != state_ || (row.guard != Protocol::Guard::always && !owner.holds(row.guard)))
        return try_candidate<candidate + 1>(event, owner);
      state_ = row.to;
      if (row_counts != nullptr) [[unlikely]]
        ++row_counts[at];
      owner.trace(row);
      return row.action;
    } else {
      throw_no_transition(event, owner);
    }
  }

  template <class Owner>
  [[noreturn, gnu::cold, gnu::noinline]] void throw_no_transition(Event event, const Owner& owner) const {
    throw no_transition(owner.name(), name_of(state_), name_of(event));
  }

  /// The limit on a protocol's events, and on the rows for one event. A table past it does not compile.
  static constexpr std::size_t capacity = 16;
  static_assert(table.size() < 255);

  template <class Enum>
  static constexpr std::size_t index(Enum value) {
    return static_cast<std::size_t>(value);
  }

  /// The indices of the rows for one event, in the table's order.
  struct Candidates {
    std::size_t count = 0;
    std::array<std::uint8_t, capacity> rows{};
  };

  static constexpr auto candidates_by_event = [] {
    std::array<Candidates, capacity> all{};
    for (std::size_t at = 0; at < table.size(); ++at) {
      Candidates& candidates = all.at(index(table[at].event));
      candidates.rows.at(candidates.count++) = static_cast<std::uint8_t>(at);
    }
    return all;
  }();

  static constexpr std::size_t max_candidates =
      std::ranges::max(candidates_by_event, {}, &Candidates::count).count;

  State state_{};
};

}  // namespace troupe::fsm
