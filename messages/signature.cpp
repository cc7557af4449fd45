#include "messages/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace troupe {
namespace {

struct Difference {
  std::string_view field;
  std::string first;
  std::string second;
};

std::string describe(Tiling tiling) {
  return tiling == Tiling::whole ? "none" : tiling == Tiling::tile ? "more to come" : "its last";
}

std::string memory_of(const Signature& call) {
  return call.is_gpu_collective() ? "GPU memory" : "host memory";
}

Difference first_difference(const Signature& a, const Signature& b) {
  const auto named = [](std::string_view field, auto first, auto second) {
    return Difference{field, std::string(name_of(first)), std::string(name_of(second))};
  };
  if (memory_of(a) != memory_of(b)) return {"memory", memory_of(a), memory_of(b)};
  if (a.kind != b.kind) return named("collective", a.kind, b.kind);
  if (a.type != b.type || a.label != b.label) return {"type", describe_type(a), describe_type(b)};
  if (a.op != b.op) return named("operator", a.op, b.op);
  if (a.root() != b.root()) return {"root", std::to_string(a.root()), std::to_string(b.root())};
  if (a.count == b.count && a.tiling != b.tiling) return {"tiles", describe(a.tiling), describe(b.tiling)};
  if (a.count == b.count) return {"algorithm", "one", "another"};
  if (a.kind == CallKind::all_gatherv || a.kind == CallKind::reduce_scatterv) {
    return {"counts", "one list", "another"};
  }
  return {"count", std::to_string(count_items(a.count, a.type, a.label)),
          std::to_string(count_items(b.count, b.type, b.label))};
}

}  // namespace

std::string describe(const Signature& signature) {
  return fmt::format("{} #{}", name_of(signature.kind), signature.call);
}

std::string describe_tag(int tag) { return tag < 0 ? "any tag" : fmt::format("tag {}", tag); }

Error mismatch_error(int rank, const Signature& signature, int other_rank, const Signature& other) {
  const bool in_order = rank < other_rank;
  const int low = in_order ? rank : other_rank;
  const int high = in_order ? other_rank : rank;
  const auto [field, first, second] =
      in_order ? first_difference(signature, other) : first_difference(other, signature);
  const std::string call =
      signature.kind == other.kind ? describe(signature) : fmt::format("call #{}", signature.call);
  return {
      ErrorCode::mismatch,
      fmt::format("ranks disagree on the {} of {}: rank {} has {}, rank {} has {}. Every rank must make the "
                  "same collective calls in the same order",
                  field, call, low, first, high, second),
      {low, high}};
}

std::string list_ranks(const std::vector<int>& ranks) {
  const std::size_t shown = std::min<std::size_t>(ranks.size(), 16);
  return fmt::format("rank{} {}{}", ranks.size() == 1 ? "" : "s",
                     fmt::join(std::span(ranks).first(shown), ", "),
                     shown < ranks.size() ? fmt::format(" and {} more", ranks.size() - shown) : "");
}

}  // namespace troupe
