// The standard's operators. Most are the engine's own. The rest are for types that the engine has no kernels
// for.
#include <array>
#include <complex>
#include <functional>

#include "operators/op.hpp"

namespace troupe::mpi {
namespace {

struct PredefinedOp {
  const char* name;
  ReduceOp op;
};

// In the order of their handles, from MPI_MAX.
constexpr std::array<PredefinedOp, 12> predefined_ops{{
    {"MPI_MAX", ReduceOp::max},
    {"MPI_MIN", ReduceOp::min},
    {"MPI_SUM", ReduceOp::sum},
    {"MPI_PROD", ReduceOp::prod},
    {"MPI_LAND", ReduceOp::logical_and},
    {"MPI_BAND", ReduceOp::bit_and},
    {"MPI_LOR", ReduceOp::logical_or},
    {"MPI_BOR", ReduceOp::bit_or},
    {"MPI_LXOR", ReduceOp::logical_xor},
    {"MPI_BXOR", ReduceOp::bit_xor},
    {"MPI_MINLOC", ReduceOp::min_loc},
    {"MPI_MAXLOC", ReduceOp::max_loc},
}};

[[gnu::constructor]] void add_predefined_ops() {
  for (MPI_Op handle = MPI_MAX; handle <= MPI_NO_OP; ++handle)
    Handles<Op>::add_predefined(handle, std::make_unique<Op>()).is_commutative = handle < MPI_REPLACE;
}

// An element type that the engine reduces, with the range of the operators that apply to it.
struct EngineType {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  ItemType item;
  MPI_Op first_op = MPI_MAX;
  MPI_Op last_op = MPI_BXOR;
};

// Indexed by the lowest byte of the handle.
constexpr std::array<EngineType, 256> engine_types = [] {
  std::array<EngineType, 256> types{};
  const auto add = [&](ItemType item, MPI_Op first, MPI_Op last,
                       std::initializer_list<MPI_Datatype> handles) {
    for (const MPI_Datatype handle : handles) types[handle & 0xff] = {handle, item, first, last};
  };
  const auto integers = [&](DataType type, std::initializer_list<MPI_Datatype> handles) {
    add({type}, MPI_MAX, MPI_BXOR, handles);
  };
  using enum DataType;
  integers(data_type_of<char>, {MPI_CHAR, MPI_CHARACTER});
  integers(data_type_of<wchar_t>, {MPI_WCHAR});
  integers(int8, {MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INTEGER1, MPI_LOGICAL1});
  integers(uint8, {MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_BYTE});
  integers(int16, {MPI_SHORT, MPI_INT16_T, MPI_INTEGER2, MPI_LOGICAL2});
  integers(uint16, {MPI_UNSIGNED_SHORT, MPI_UINT16_T});
  integers(int32, {MPI_INT, MPI_INT32_T, MPI_INTEGER, MPI_INTEGER4, MPI_LOGICAL4, MPI_LOGICAL});
  integers(uint32, {MPI_UNSIGNED, MPI_UINT32_T});
  integers(int64, {MPI_LONG, MPI_LONG_LONG, MPI_INT64_T, MPI_INTEGER8, MPI_LOGICAL8, MPI_AINT, MPI_OFFSET,
                   MPI_COUNT});
  integers(uint64, {MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T});
  add({DataType::fp16}, MPI_MAX, MPI_PROD, {MPIX_C_FLOAT16, MPI_REAL2});
  add({DataType::bf16}, MPI_MAX, MPI_PROD, {MPIX_BFLOAT16});
  add({fp32}, MPI_MAX, MPI_PROD, {MPI_FLOAT, MPI_REAL, MPI_REAL4});
  add({fp64}, MPI_MAX, MPI_PROD, {MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8});
  add(item_type_of<std::complex<float>>, MPI_SUM, MPI_PROD,
      {MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8});
  add(item_type_of<std::complex<double>>, MPI_SUM, MPI_PROD,
      {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16});
  add(item_type_of<bool>, MPI_LAND, MPI_BXOR, {MPI_C_BOOL, MPI_CXX_BOOL});
  return types;
}();

template <class T, class Function>
Reducer reducer_for(Function function) {
  return {Operator::commutative<T>(function), item_type_of<T>};
}

template <class T>
std::optional<Reducer> arithmetic_reducer(MPI_Op op) {
  if (op == MPI_SUM) return reducer_for<T>(std::plus<T>());
  if (op == MPI_PROD) return reducer_for<T>(std::multiplies<T>());
  if constexpr (std::floating_point<T>) {
    if (op == MPI_MAX) return reducer_for<T>([](T left, T right) { return std::max(left, right); });
    if (op == MPI_MIN) return reducer_for<T>([](T left, T right) { return std::min(left, right); });
  }
  return std::nullopt;
}

// A pair such as MPI_DOUBLE_INT, without the padding that it has in the program's memory.
template <class Value, class Index>
struct [[gnu::packed]] PackedPair {
  Value value;
  Index index;
};

template <class Value, class Index = int>
std::optional<Reducer> pair_reducer(MPI_Op op) {
  using Pair = PackedPair<Value, Index>;
  if (op != MPI_MINLOC && op != MPI_MAXLOC) return std::nullopt;
  return reducer_for<Pair>([wants_max = op == MPI_MAXLOC](const Pair& left, const Pair& right) {
    if (left.value == right.value) return left.index <= right.index ? left : right;
    return (left.value > right.value) == wants_max ? left : right;
  });
}

[[gnu::noinline]] Reducer reducer_without_kernel(MPI_Op op, MPI_Datatype element) {
  std::optional<Reducer> reducer;
  switch (element) {
    case MPI_LONG_DOUBLE: reducer = arithmetic_reducer<long double>(op); break;
    case MPI_C_LONG_DOUBLE_COMPLEX:
    case MPI_CXX_LONG_DOUBLE_COMPLEX: reducer = arithmetic_reducer<std::complex<long double>>(op); break;
    case MPI_FLOAT_INT: reducer = pair_reducer<float>(op); break;
    case MPI_DOUBLE_INT: reducer = pair_reducer<double>(op); break;
    case MPI_LONG_DOUBLE_INT: reducer = pair_reducer<long double>(op); break;
    case MPI_SHORT_INT: reducer = pair_reducer<short>(op); break;
    case MPI_LONG_INT: reducer = pair_reducer<long>(op); break;
    case MPI_2INT:
    case MPI_2INTEGER: reducer = pair_reducer<int>(op); break;
    case MPI_2REAL: reducer = pair_reducer<float, float>(op); break;
    case MPI_2DOUBLE_PRECISION: reducer = pair_reducer<double, double>(op); break;
    default: break;
  }
  if (reducer) return *reducer;
  if (op >= MPI_REPLACE) fail(MPI_ERR_OP, "MPI_REPLACE and MPI_NO_OP are only for one-sided calls");
  const char* const name = predefined_ops[op - MPI_MAX].name;
  if (element == MPI_DATATYPE_NULL)
    fail(MPI_ERR_OP, "{} does not apply to a datatype of mixed elements", name);
  fail(MPI_ERR_OP, "{} does not apply to {}", name, Handles<Datatype>::get(element).name);
}

}  // namespace

Reducer predefined_reducer(MPI_Op op, const Datatype& type) {
  const EngineType& known = engine_types[type.element & 0xff];
  const bool has_kernel = known.handle == type.element && type.element != MPI_DATATYPE_NULL &&
                          op >= known.first_op && op <= known.last_op;
  Reducer reducer = has_kernel ? Reducer{predefined_ops[op - MPI_MAX].op, known.item}
                               : reducer_without_kernel(op, type.element);
  if (!type.is_predefined) reducer.per_item = type.size / reducer.item.bytes();
  return reducer;
}

}  // namespace troupe::mpi
