// Turns the arguments of a public call, such as `all_reduce` or `send`, into a request for the rank actor,
// which runs one rank's calls on the communicator's event loop.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <troupe/buffer.hpp>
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
    if (options.timeout || !options.algorithm.empty() || !options.type_name.empty() || options.stream)
        [[unlikely]]
      apply(options);
  }

  [[nodiscard]] int rank() const { return member_.rank(); }
  [[nodiscard]] std::size_t ranks() const { return member_.size(); }
  [[nodiscard]] Operation& operation() const { return *operation_; }

  // These set the call's buffers. `own_part_only` says that the buffer holds only this rank's part, as the
  // input of an all-gather does.
  void input(const ConstBuffer& in, bool own_part_only = false, const char* name = "in");
  void output(const Buffer& out, bool own_part_only = false, const char* name = "out");
  /// Sets both to a broadcast's buffer, which the root only reads.
  void broadcast_buffer(const Buffer& buffer, bool is_root);
  /// Sets the reduction's operator. Call it last, since it is checked against the buffers' type, and may
  /// change the unit of the counts.
  void op(const Operator& op);
  /// Sets the root of a broadcast, reduce, gather or scatter, and returns true if this rank is the root.
  bool root(int root);
  void peer(int peer, const char* name);
  void tag(int tag);
  /// Sets the source and the tag of a receive or a probe, either of which may be a wildcard.
  void match(int source, int tag);
  /// Sets the caller's name for the element type, which ranks compare. An empty name changes nothing.
  void type_name(std::string_view name) {
    if (name.empty()) return;
    operation_->signature.label = label_of(name);
    has_type_name_ = true;
  }

  /// Sets the number of items in the whole vector or, if the call has a part for each rank, in one part. Call
  /// it after the buffers, which give the size of an item.
  void count(std::size_t items) { operation_->count = operation_->signature.count = items * item_.width; }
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
  /// Throws unless the buffer `name`, which has `count` items, has `parts` times as many as `reference`.
  void require_count(const char* name, std::size_t count, std::size_t parts, const char* reference,
                     std::size_t reference_count) const;

  /// Divides the call's input or output, which has `items` items, into a part for each rank. Returns the
  /// offset and the count of this rank's part, in items.
  std::pair<std::size_t, std::size_t> partition(Place place, std::size_t items, const Partition& parts);
  /// In place of `partition`, for a rank that knows only its own part, which is the whole of that buffer.
  void own_part_only(Place place, std::size_t items);

  /// Throws if the parts that were given to `partition` overlap.
  void require_disjoint(Place place) const;

  /// Returns false if the input and the output are disjoint, and true if the call works in place: the buffer
  /// at `part_place` starts exactly `offset` items into the other. Throws if they overlap in any other way.
  bool require_disjoint_or_in_place(Place part_place, std::size_t offset) const;  // NOLINT(*-nodiscard)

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
  /// Returns the operation without starting it.
  std::shared_ptr<Operation> release() { return std::move(operation_); }
  /// Cuts the collective into pieces of `tile_items` items, starts an operation for each, and returns their
  /// tasks. A piece does not run until `Tiles::commit` is called for it. Defined in tiles.cpp.
  std::vector<TaskPtr> launch_in_tiles(std::size_t tile_items);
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
  /// The memory that the operation's arguments point to, if a call needs any. The operation owns it.
  struct Storage {
    /// For a call whose ranks have parts of different sizes, the arrays that `CallBuffer` points to. There
    /// are four, each with an entry for each rank: the input's counts and offsets, and then the output's.
    std::vector<std::size_t> parts;
    std::array<std::shared_ptr<const StridedLayout>, 2> layouts;
    std::shared_ptr<const UserOperator> user_operator;
  };

  Storage& storage();
  [[gnu::noinline]] void apply(const CallOptions& options);
  /// Handles a valid, contiguous buffer of plain elements, and leaves any other to `check_buffer`.
  template <class Void>
  void set_buffer(CallBuffer& target, const BasicBuffer<Void>& buffer, const char* name);
  [[gnu::noinline]] void check_buffer(CallBuffer& target, const ConstBuffer& buffer, const char* name);
  /// Makes this a call on GPU memory. Throws if its kind cannot be one.
  void use_gpu();
  void set_item_type(const ItemType& item);
  [[gnu::noinline]] void check_op(const Operator& op);
  void check_rank(int rank, const char* name) const;
  /// Gives the buffer arrays of counts and offsets, which are zero, and returns them.
  std::pair<std::size_t*, std::size_t*> add_parts(Place place);
  [[nodiscard, gnu::noinline]] bool check_strided_overlap(const CallBuffer& part, const CallBuffer& whole,
                                                          std::size_t offset) const;

  Member& member_;
  std::shared_ptr<Operation> operation_;
  Storage* storage_ = nullptr;
  ItemType item_;
  /// True once a buffer that has items has fixed the call's type. An empty buffer may be of any type.
  bool typed_ = false;
  /// The items are more than plain elements.
  bool has_items_ = false;
  bool has_type_name_ = false;
};

}  // namespace troupe::detail
