// Checks a call's arguments and writes them into its operation. What it throws names the call and the
// argument.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <troupe/view.hpp>
#include <vector>

#include "api/communicator/member.hpp"

namespace troupe::detail {

class CallBuilder {
 public:
  CallBuilder(const std::shared_ptr<Member>& member, CallKind collective, const CallOptions& options)
      : member_(*member), operation_(Operation::make(member)) {
    member_.fork_guard.throw_if_inherited();
    operation_->signature.kind = collective;
    operation_->timeout = is_passive(collective) ? never : member_.engine()->settings.timeout;
    if (options.timeout || !options.algorithm.empty() || !options.type_name.empty()) [[unlikely]]
      apply(options);
  }

  [[nodiscard]] int rank() const { return member_.rank(); }
  [[nodiscard]] std::size_t ranks() const { return member_.group().size(); }
  [[nodiscard]] Operation& operation() const { return *operation_; }

  // `single` says that the buffer holds this rank's part alone.
  void input(ConstView in, bool single = false, const char* name = "in");
  void output(View out, bool single = false, const char* name = "out");
  /// After the buffers.
  void op(ReduceOp op);
  /// True on the root.
  bool root(int root);
  void peer(int peer, const char* name);
  void tag(int tag);
  /// An empty name changes nothing.
  void type_name(std::string_view name) {
    if (!name.empty()) operation_->signature.label = label_of(name);
  }

  /// Elements in the vector, or in each part.
  void count(std::size_t count) { operation_->count = operation_->signature.count = count; }
  /// Sets buffers and count so that each rank's own record reaches all. A record is made of `word`s.
  template <class Record>
  void gather_records(std::vector<Record>& records, DataType word) {
    const std::size_t words = sizeof(Record) / size_of(word);
    input({&records[rank()], words, word}, true);
    output({records.data(), words * records.size(), word});
    count(words);
    // The records are Troupe's own, whatever type the caller named.
    operation_->signature.label = TypeLabel::none;
  }
  /// Requires a buffer to hold `parts` times the call's count.
  void require_count(ConstView view, const char* name, std::size_t parts, const char* reference) const;

  /// Unequal parts of the input or the output. Gives this rank's offset and count.
  std::pair<std::size_t, std::size_t> partition(Place place, ConstView whole, const Partition& parts);

  /// Requires the parts that `partition` took not to overlap.
  void require_disjoint(Place place) const;

  /// Requires the buffers to lie apart, or `part` to start `offset` elements into `whole`.
  void require_disjoint_or_in_place(ConstView part, ConstView whole, std::size_t offset) const;

  /// For a call whose continuation joins a communicator. Other ranks wait for that, so it must not queue
  /// behind the program's continuations.
  void use_own_continuation_queue();

  TaskPtr launch() { return member_.start(std::move(operation_)); }
  /// For a call that another message than Start has begun.
  TaskPtr release() {
    operation_->started = true;
    return std::move(operation_);
  }
  /// In tiles.cpp.
  std::vector<TaskPtr> launch_in_tiles(std::size_t tile);
  template <class T = void>
  Future<T> start() {
    TaskPtr failed = member_.fail_if_unread_error(operation_->signature.kind);
    return Access::wrap<Future<T>>(failed ? std::move(failed) : launch());
  }

  /// Takes values, so that a call which passes its checks spends nothing on the message.
  template <class... Values>
  [[noreturn, gnu::cold, gnu::noinline]] void throw_invalid(fmt::format_string<Values...> why,
                                                            Values... values) const {
    throw Error(ErrorCode::invalid_argument, fmt::format("{}: {}", name_of(operation_->signature.kind),
                                                         fmt::format(why, std::move(values)...)));
  }

 private:
  [[gnu::noinline]] void apply(const CallOptions& options);
  void check_view(ConstView view, const char* name);
  void check_rank(int rank, const char* name) const;

  Member& member_;
  std::shared_ptr<Operation> operation_;
  /// The type came from a buffer with elements in it.
  bool typed_ = false;
};

}  // namespace troupe::detail
