// The operators that a program defines. Their functions expect items as they lie in the program's memory, and
// write their result over the right operand. The engine has packed items, and may want the result anywhere.
#include <cstring>
#include <memory>

#include "operators/functions.hpp"
#include "operators/op.hpp"

namespace troupe::mpi {
namespace {

constexpr MPI_Aint max_alignment = alignof(std::max_align_t);

// Holds some items in a datatype's own layout.
class UnpackedItems {
 public:
  UnpackedItems(const Datatype& type, const void* packed, std::size_t count) {
    const MPI_Aint last = static_cast<MPI_Aint>(count - 1) * type.extent;
    // The function may copy whole structs, with their padding before and after the elements.
    constexpr MPI_Aint max_padding = 64 << 10;
    const MPI_Aint margin = std::min(std::abs(type.extent), max_padding) + max_alignment;
    const MPI_Aint lowest = (type.true_lb + std::min<MPI_Aint>(last, 0) - margin) & -max_alignment;
    // The items may span far more memory than they fill, so the gaps are never touched.
    memory_ = std::make_unique_for_overwrite<Bytes>(type.true_lb + type.true_extent +
                                                    std::max<MPI_Aint>(last, 0) + margin - lowest);
    address_ = offset_address(memory_.get(), -lowest);
    type.unpack({static_cast<const std::byte*>(packed), count * type.size}, address_);
  }

  [[nodiscard]] void* address() const { return address_; }

 private:
  using Bytes = std::byte[];  // NOLINT(*-c-arrays)
  std::unique_ptr<Bytes> memory_;
  void* address_;
};

class UserFunction {
 public:
  UserFunction(const Op& op, const Datatype& type) : function_(op.function), type_(retain(type)) {}

  void operator()(const void* left, const void* right, void* result, std::size_t count) const {
    // Pieces keep the count within an int, and the copies within the cache.
    constexpr std::size_t piece_bytes = 64U << 10;
    const std::size_t piece =
        std::max<std::size_t>(piece_bytes / std::max<std::size_t>(type_->size, std::abs(type_->extent)), 1);
    for (std::size_t first = 0; first < count; first += piece) {
      const auto offset = static_cast<MPI_Aint>(first * type_->size);
      combine_piece(offset_address(left, offset), offset_address(right, offset),
                    offset_address(result, offset), std::min(piece, count - first));
    }
  }

 private:
  void combine_piece(std::byte* left, const std::byte* right, std::byte* result, std::size_t count) const {
    const auto is_aligned = [](const void* address) {
      return reinterpret_cast<std::uintptr_t>(address) % max_alignment == 0;
    };
    if (type_->is_dense && type_->true_lb == 0 && result != left && is_aligned(left) && is_aligned(result)) {
      if (result != right) std::memcpy(result, right, count * type_->size);
      return call(left, result, count);
    }
    const UnpackedItems in(*type_, left, count);
    const UnpackedItems inout(*type_, right, count);
    call(in.address(), inout.address(), count);
    type_->pack(inout.address(), count, result);
  }

  void call(void* in, void* inout, std::size_t count) const {
    function_(in, inout, static_cast<MPI_Count>(count), type_->handle);
  }

  Op::Function function_;
  std::shared_ptr<const Datatype> type_;
};

MPI_Op add_op(Op::Function function, int commute) {
  auto op = std::make_unique<Op>();
  op->function = std::move(function);
  op->is_commutative = commute != 0;
  return Handles<Op>::add(std::move(op));
}

}  // namespace

[[gnu::noinline]] Reducer user_reducer(const Op& op, const Datatype& type) {
  // The engine never sees an item that is larger than its limit; see collectives/reductions.cpp.
  const auto width =
      static_cast<std::uint32_t>(std::clamp<std::size_t>(type.size, 1, UserOperator::max_item_bytes + 1));
  return {Operator(UserOperator{UserFunction(op, type), width, op.is_commutative}),
          {DataType::byte, ItemType::Kind::record, width},
          type.size > 0 ? 1U : 0U};
}

void op_create(MPI_User_function* user_fn, int commute, MPI_Op* op) {
  const auto function = [user_fn](void* in, void* inout, MPI_Count count, MPI_Datatype datatype) {
    auto small = static_cast<int>(count);
    user_fn(in, inout, &small, &datatype);
  };
  *op = add_op(function, commute);
}

void op_create_c(MPI_User_function_c* user_fn, int commute, MPI_Op* op) {
  const auto function = [user_fn](void* in, void* inout, MPI_Count count, MPI_Datatype datatype) {
    user_fn(in, inout, &count, &datatype);
  };
  *op = add_op(function, commute);
}

void op_create_x(MPIX_User_function_x* user_fn, MPIX_Destructor_function destructor_fn, int commute,
                 void* extra_state, MPI_Op* op) {
  // A reduction may still be running when the program frees the operator, so the two share the state.
  const std::shared_ptr<void> state(extra_state, [destructor_fn](void* pointer) {
    if (destructor_fn != nullptr) destructor_fn(pointer);
  });
  const auto function = [user_fn, state](void* in, void* inout, MPI_Count count, MPI_Datatype datatype) {
    user_fn(in, inout, count, datatype, state.get());
  };
  *op = add_op(function, commute);
}

void op_commutative(MPI_Op op, int* commute) { *commute = Handles<Op>::get(op).is_commutative ? 1 : 0; }

void op_free(MPI_Op* op) {
  if (Handles<Op>::get(*op).is_predefined) fail(MPI_ERR_OP, "a predefined operator cannot be freed");
  Handles<Op>::free(op);
}

}  // namespace troupe::mpi
