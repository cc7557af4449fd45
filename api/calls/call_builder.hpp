// Turns the arguments of a public call, such as `all_reduce` or `send`, into a request for the rank actor,
// which runs one rank's calls on the communicator's event loop.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <troupe/view.hpp>
#include <vector>

#include "api/communicator/member.hpp"

namespace troupe::detail {

/// Lives on the stack of one public call. Its setters check each argument and store it in an `Operation`, and
/// `start` then gives the operation to the rank actor. A bad argument throws `invalid_argument`, with a
/// message that names the call and the argument, before anything is sent.
///
/// Parameters called `name` are the argument's name in such a message. Some setters also fill in the
/// operation's signature: the description of the call that ranks compare, to detect that they disagree.
class CallBuilder {
 public:
  /// `member`, the communicator's implementation, must outlive the builder. A passive call (a receive, or a
  /// wait for a signal) has no time limit by default, since its peer may take any time to act.
  CallBuilder(const std::shared_ptr<Member>& member, CallKind kind, const CallOptions& options)
      : member_(*member), operation_(Operation::make(member)) {
    member_.fork_guard.throw_if_inherited();
    operation_->signature.kind = kind;
    operation_->timeout = is_passive(kind) ? never : member_.job()->settings.timeout;
    operation_->timeout_is_argument = member_.job()->settings.timeout_is_argument;
    if (options.timeout || !options.algorithm.empty() || !options.type_name.empty()) [[unlikely]]
      apply(options);
  }

  [[nodiscard]] int rank() const { return member_.rank(); }
  [[nodiscard]] std::size_t ranks() const { return member_.group().size(); }
  [[nodiscard]] Operation& operation() const { return *operation_; }

  // These set the call's buffers. `own_part_only` says that the buffer holds only this rank's part, as the
  // input of an all-gather does.
  void input(ConstView in, bool own_part_only = false, const char* name = "in");
  void output(View out, bool own_part_only = false, const char* name = "out");
  /// Sets the reduction's operator. Call it after the buffers, since it is checked against their type.
  void op(ReduceOp op);
  /// Sets the root of a broadcast, reduce, gather or scatter, and returns true if this rank is the root.
  bool root(int root);
  void peer(int peer, const char* name);
  void tag(int tag);
  /// Sets the caller's name for the element type, which ranks compare. An empty name changes nothing.
  void type_name(std::string_view name) {
    if (!name.empty()) operation_->signature.label = label_of(name);
  }

  /// Sets the number of elements in the whole vector or, if the call has a part for each rank, in one part.
  void count(std::size_t count) { operation_->count = operation_->signature.count = count; }
  /// Makes the call an in-place all-gather of `records`, which has an entry for each rank. `split`, `grow`
  /// and `allocate` exchange their arguments this way. The caller fills in this rank's entry, and keeps the
  /// vector alive until the call ends. A record is sent as elements of type `word`, so its size must be a
  /// multiple of that type's.
  template <class Record>
  void gather_records(std::vector<Record>& records, DataType word) {
    const std::size_t words = sizeof(Record) / size_of(word);
    input({&records[rank()], words, word}, true);
    output({records.data(), words * records.size(), word});
    count(words);
    // The records are Troupe's own data, so the caller's type name does not apply to them.
    operation_->signature.label = TypeLabel::none;
  }
  /// Throws unless `view` has `parts` * n elements, where n was given to `count`. For the error message,
  /// `reference` names the buffer from whose size n came.
  void require_count(ConstView view, const char* name, std::size_t parts, const char* reference) const;

  /// Divides `whole` into a part for each rank, as `parts` says. `place` says whether `whole` is the call's
  /// input or its output. Returns the offset and the count of this rank's part, in elements.
  std::pair<std::size_t, std::size_t> partition(Place place, ConstView whole, const Partition& parts);

  /// Throws if the parts that were given to `partition` overlap.
  void require_disjoint(Place place) const;

  /// Throws if the two buffers overlap, unless `part` starts exactly `offset` elements into `whole`, which is
  /// how a call works in place.
  void require_disjoint_or_in_place(ConstView part, ConstView whole, std::size_t offset) const;

  /// Gives the call's continuation (the function that `then` runs after it) a thread of its own. `split`,
  /// `shrink` and `grow` join their new communicator in a continuation. Other ranks wait for that join, so it
  /// must not queue behind the program's continuations.
  void use_own_continuation_queue();

  /// Gives the operation to the rank actor, and returns it as a task, the untyped state that a future wraps.
  /// Unlike `start`, it does not check for an earlier call's error.
  TaskPtr launch() { return member_.start(std::move(operation_)); }
  /// Use this instead of `launch` for a call such as `shrink`, which the caller has given to the rank actor
  /// in a message of its own (`Member::start_with`). Marks the operation as started, and returns it as a
  /// task.
  TaskPtr mark_started() {
    operation_->started = true;
    return std::move(operation_);
  }
  /// Cuts the collective into pieces of `tile` elements, starts an operation for each, and returns their
  /// tasks. A piece does not run until `Tiles::commit` is called for it. Defined in tiles.cpp.
  std::vector<TaskPtr> launch_in_tiles(std::size_t tile);
  /// Starts the call, and returns its future. If an earlier call failed and its future was dropped unread,
  /// this call does not start, and its future fails with that error.
  template <class T = void>
  Future<T> start() {
    TaskPtr failed = member_.fail_if_unread_error(operation_->signature.kind);
    return Access::wrap<Future<T>>(failed ? std::move(failed) : launch());
  }

  /// Throws `invalid_argument`. It is kept out of line and formats its own message, so that a call with good
  /// arguments pays nothing for error text.
  template <class... Values>
  [[noreturn, gnu::cold, gnu::noinline]] void throw_invalid(fmt::format_string<Values...> message,
                                                            Values... values) const {
    throw Error(ErrorCode::invalid_argument, fmt::format("{}: {}", name_of(operation_->signature.kind),
                                                         fmt::format(message, std::move(values)...)));
  }

 private:
  [[gnu::noinline]] void apply(const CallOptions& options);
  void check_view(ConstView view, const char* name);
  void check_rank(int rank, const char* name) const;

  Member& member_;
  std::shared_ptr<Operation> operation_;
  /// True once a buffer that has elements has fixed the call's type. An empty buffer may be of any type.
  bool typed_ = false;
};

}  // namespace troupe::detail
