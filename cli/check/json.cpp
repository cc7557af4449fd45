// Formats the results of `troupe check` for `--json`.
#include <nlohmann/json.hpp>

#include "cli/check/report.hpp"

namespace troupe::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

template <class T>
OrderedJson or_null(const T& value) {
  return value == T() ? OrderedJson() : OrderedJson(value);
}

OrderedJson json_of(const CheckResults& results, const PairResult& pair, int end) {
  OrderedJson links = OrderedJson::array();
  for (const LinkStatus& link : pair.ends.at(end).links) {
    links.push_back({{"transport", link.transport},
                     {"interface", link.interface},
                     {"local_address", link.local_address},
                     {"remote_address", link.remote_address},
                     {"state", link.state},
                     {"mtu", or_null(link.mtu)}});
  }
  return {{"host", results.name_of(pair, end)},
          {"send_bytes_per_second", or_null(pair.ends.at(end).send_rate)},
          {"links", links}};
}

OrderedJson json_of(const CheckResults& results, const PairResult& pair,
                    const std::vector<PairIssue>& issues) {
  OrderedJson listed = OrderedJson::array();
  for (const auto& [kind, detail] : issues) listed.push_back({{"kind", name_of(kind)}, {"detail", detail}});
  return {{"hosts", OrderedJson::array({results.name_of(pair, 0), results.name_of(pair, 1)})},
          {"transport", or_null(pair.transport())},
          {"mtu", or_null(pair.mtu())},
          {"latency_seconds", or_null(pair.latency())},
          {"issues", listed},
          {"ends", OrderedJson::array({json_of(results, pair, 0), json_of(results, pair, 1)})}};
}

}  // namespace

std::string as_json(const CheckResults& results, const CheckVerdicts& verdicts) {
  OrderedJson json{{"passed", verdicts.passed},
                   {"hosts", OrderedJson::array()},
                   {"pairs", OrderedJson::array()},
                   {"findings", OrderedJson::array()}};
  for (const auto& [name, rank, error] : results.hosts)
    json["hosts"].push_back({{"name", name}, {"rank", rank}, {"error", or_null(error)}});
  for (std::size_t index = 0; index < results.pairs.size(); ++index)
    json["pairs"].push_back(json_of(results, results.pairs[index], verdicts.issues[index]));
  for (const auto& [kind, host, pairs] : verdicts.findings) {
    json["findings"].push_back(
        {{"kind", name_of(kind)},
         {"common_host", host ? OrderedJson(results.hosts[*host].name) : OrderedJson()},
         {"pairs", pairs}});
  }
  return json.dump(2, ' ', true, OrderedJson::error_handler_t::replace);
}

}  // namespace troupe::cli
