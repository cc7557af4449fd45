// The look-up functions behind `find_reduction` in kernels.hpp, one for each source file of reduction loops.
// Each returns the loop for an element type and an operator, as a Reduction whose `run` is null if that file
// does not handle the combination.
#pragma once

#include "platform/kernels/kernels.hpp"

namespace troupe::kernels {

/// Sums, products and bitwise operators on integers; bitwise operators on bytes.
Reduction find_integer(DataType type, ReduceOp op);
/// Sums and products of floating-point numbers.
Reduction find_floating(DataType type, ReduceOp op);
/// Minima and maxima.
Reduction find_extreme(DataType type, ReduceOp op);
/// Logical operators on integers and bytes.
Reduction find_logical(DataType type, ReduceOp op);
/// Averages of types of up to 32 bits.
Reduction find_average(DataType type);
/// Averages of 64-bit types.
Reduction find_wide_average(DataType type);

}  // namespace troupe::kernels
