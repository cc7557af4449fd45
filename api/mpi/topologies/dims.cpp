// MPI_Dims_create, which chooses the shape of a grid.
#include <vector>

#include "topologies/functions.hpp"

namespace troupe::mpi {
namespace {

/// Returns `base` to the power `exponent`, or some number above INT_MAX if that is.
std::int64_t saturating_power(int base, std::size_t exponent) {
  std::int64_t power = 1;
  for (; base > 1 && exponent > 0 && power <= INT_MAX; --exponent) power *= base;
  return power;
}

/// Writes a number as a product of a given count of factors, in descending order, so that the largest and the
/// smallest differ least. Among such products, it takes the one whose larger factors are smallest.
///
/// Handing out the primes greedily is not enough: that makes 72 into 12 x 6, and not 9 x 8. So this is a
/// branch-and-bound search of the divisors.
class BalancedFactors {
 public:
  BalancedFactors(int number, std::size_t count) : count_(count) {
    for (int divisor = 1; divisor <= number / divisor; ++divisor) {
      if (number % divisor != 0) continue;
      if (divisor > 1) divisors_.push_back(divisor);
      if (divisor != number / divisor) divisors_.push_back(number / divisor);
    }
    std::ranges::sort(divisors_);
    if (number > 1) extend(number);
    best_.resize(count, 1);
  }

  [[nodiscard]] const std::vector<int>& best() const { return best_; }

 private:
  /// Tries the ways to write `rest` as the factors that follow `chosen_`. Factors of 1 are left implicit.
  void extend(int rest) {
    const std::size_t places = count_ - chosen_.size();
    for (const int factor : divisors_) {
      if (factor > rest || (!chosen_.empty() && factor > chosen_.back())) return;
      // No later factor may be larger, so this one must be at least the root of `rest`.
      if (rest % factor != 0 || saturating_power(factor, places) < rest) continue;
      // To beat the best product, every factor must be at least this large.
      const int largest = chosen_.empty() ? factor : chosen_.front();
      const int min_factor = largest - best_spread_ + 1;
      if (saturating_power(min_factor, places - 1) > rest / factor) return;
      if (factor < min_factor) continue;
      chosen_.push_back(factor);
      if (factor < rest) {
        extend(rest / factor);
      } else {
        best_spread_ = largest - (places == 1 ? factor : 1);
        best_ = chosen_;
      }
      chosen_.pop_back();
    }
  }

  std::size_t count_;
  /// Ascending, and without 1.
  std::vector<int> divisors_;
  std::vector<int> chosen_;
  std::vector<int> best_;
  int best_spread_ = INT_MAX;
};

}  // namespace

void dims_create(int nnodes, int ndims, int* dims) {
  if (nnodes <= 0) fail(MPI_ERR_ARG, "nnodes is {}, but must be positive", nnodes);
  if (ndims < 0) fail(MPI_ERR_DIMS, "ndims is {}, but must not be negative", ndims);
  const auto lengths = checked_array(dims, ndims, "dims");
  int rest = nnodes;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < 0) fail(MPI_ERR_DIMS, "dims[{}] is {}, but must not be negative", i, lengths[i]);
    if (lengths[i] == 0) continue;
    if (rest % lengths[i] != 0)
      fail(MPI_ERR_DIMS,
           "nnodes is {}, which is not a multiple of {}, the product of the given dims up to dims[{}]",
           nnodes, std::int64_t{nnodes / rest} * lengths[i], i);
    rest /= lengths[i];
  }
  const std::size_t free_count = std::ranges::count(lengths, 0);
  if (free_count == 0 && rest != 1)
    fail(MPI_ERR_DIMS, "nnodes is {}, but none of dims is 0, and their product is {}", nnodes, nnodes / rest);
  const BalancedFactors factors(rest, free_count);
  for (auto factor = factors.best().begin(); int& length : lengths) {
    if (length == 0) length = *factor++;
  }
}

}  // namespace troupe::mpi
