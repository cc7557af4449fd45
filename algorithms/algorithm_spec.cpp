#include "algorithms/algorithm_spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "algorithms/selectors/hccl_rules.hpp"
#include "messages/enum_names.hpp"
#include "platform/text/quantity.hpp"

namespace troupe {
namespace {

const Algorithm* find_algorithm(std::string_view plain) {
  if (plain == "rhd" || plain == "recursivehalvingdoubling") return &family::halving_doubling;
  if (plain == "bruck") return &family::nb;
  const auto found = std::ranges::find(algorithms(), plain,
                                       [](const Algorithm* each) { return normalized_name(each->name); });
  return found == algorithms().end() ? nullptr : *found;
}

}  // namespace

AlgorithmSpec::AlgorithmSpec(Combinator combinator, const std::vector<const Algorithm*>& parts)
    : id_(static_cast<std::uint32_t>(combinator)) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto number = std::ranges::find(algorithms(), parts[i]) - algorithms().begin() + 1;
    id_ |= static_cast<std::uint32_t>(number) << (4 * i + 4);
  }
}

std::vector<const Algorithm*> AlgorithmSpec::parts() const {
  std::vector<const Algorithm*> parts;
  for (std::uint32_t rest = id_ >> 4; rest != 0; rest >>= 4) parts.push_back(algorithms()[(rest & 0xf) - 1]);
  return parts;
}

std::optional<AlgorithmSpec> AlgorithmSpec::parse(std::string_view name) {
  const std::string plain = normalized_name(name);
  if (const Algorithm* algorithm = find_algorithm(plain)) return *algorithm;
  for (const Combinator combinator : {Combinator::sequence, Combinator::parallel}) {
    const std::string opening = fmt::format("{}(", enum_name(combinator));
    if (!plain.starts_with(opening) || !plain.ends_with(')')) continue;
    std::vector<const Algorithm*> parts;
    std::istringstream list(plain.substr(opening.size(), plain.size() - opening.size() - 1));
    for (std::string item; std::getline(list, item, ',');) parts.push_back(find_algorithm(item));
    const std::size_t max_count = combinator == Combinator::sequence ? max_parts : 2;
    if (parts.size() < 2 || parts.size() > max_count || std::ranges::count(parts, nullptr) > 0)
      return std::nullopt;
    return AlgorithmSpec(combinator, parts);
  }
  return std::nullopt;
}

std::string AlgorithmSpec::name() const {
  std::vector<std::string_view> names;
  for (const Algorithm* part : parts()) names.push_back(part->name);
  if (combinator() == Combinator::flat) return std::string(names[0]);
  return fmt::format("{}({})", enum_name(combinator()), fmt::join(names, ","));
}

std::string_view AlgorithmSpec::unsupported_reason(Pattern pattern, bool strict, bool ordered) const {
  const bool flat = combinator() == Combinator::flat;
  for (const Algorithm* part : parts()) {
    if (only_root_knows_counts(pattern) && !(flat && part->supports(pattern)))
      return "only the root knows all the counts, so every rank must talk straight to the root";
    if (!part->supports(pattern))
      return flat ? "it has no plan for this collective" : "a part of it has no plan for this collective";
    if (!flat && (part->spread == nullptr || pattern == Pattern::all_to_all || is_scan(pattern)))
      return "this has no hierarchical form";
    if (strict && reduces(pattern) && (!keeps_operand_order(pattern) || part->flat_regroups))
      return "it does not reduce in rank order, as a strict communicator must";
  }
  if (ordered && reduces(pattern) && !keeps_operand_order(pattern))
    return "it does not keep the operands in rank order, as an ordered operator needs";
  return {};
}

bool AlgorithmSpec::keeps_operand_order(Pattern pattern) const {
  return combinator() == Combinator::flat && (parts()[0]->flat_patterns & set_of(pattern)) != 0;
}

AlgorithmSpec find_algorithm_spec(std::string_view name, Pattern pattern, bool strict, bool ordered) {
  const HcclBroadcastName* const upstream = find_hccl_broadcast(name);
  const std::optional<AlgorithmSpec> spec = AlgorithmSpec::parse(upstream != nullptr ? upstream->spec : name);
  std::string_view why =
      spec ? spec->unsupported_reason(pattern, strict, ordered) : "there is no such algorithm";
  if (upstream != nullptr && pattern != Pattern::broadcast) why = "it is a broadcast";
  if (spec && why.empty()) return *spec;

  std::vector<std::string_view> fitting;
  for (const Algorithm* algorithm : algorithms()) {
    if (AlgorithmSpec(*algorithm).unsupported_reason(pattern, strict, ordered).empty())
      fitting.push_back(algorithm->name);
  }
  const AlgorithmSpec hierarchy(Combinator::sequence, {&family::mesh_one_shot, &family::mesh_one_shot});
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{}: the algorithm \"{}\" does not fit, because {}. {}hose that do are {}",
                          name_of(pattern), name, why,
                          hierarchy.unsupported_reason(pattern, strict, ordered).empty()
                              ? "Alone, or in sequence(A,B) or parallel(A,B), t"
                              : "T",
                          fmt::join(fitting, ", ")));
}

}  // namespace troupe
