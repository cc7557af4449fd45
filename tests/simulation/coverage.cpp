#include "tests/simulation/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fsm/channel_table.hpp"
#include "fsm/gateway_link_tables.hpp"
#include "fsm/gateway_tables.hpp"
#include "fsm/rank_table.hpp"
#include "fsm/survivor_agreement_table.hpp"

namespace troupe::sim {
namespace {

// The rows that the simulation need not reach, each group with its reason.
const std::set<std::string> exempt_rows{};

}  // namespace

template <class Kind, const auto& table>
void RowCoverage::add(std::string_view name) {
  std::uint64_t*& hook = fsm::Machine<Kind, table>::row_counts;
  Table& added = tables_.emplace_back(Table{name, {}, std::vector<std::uint64_t>(table.size()), &hook});
  for (const fsm::Row<Kind>& row : table) added.rows.push_back(fmt::format("{}: {}", name, describe(row)));
  hook = added.counts.data();
}

// TCP reconnection is missing because simulated links do not use it. reconnector_test.cpp takes its rows.
RowCoverage::RowCoverage() {
  add<fsm::Rank, fsm::rank_table>("rank");
  add<fsm::SurvivorAgreement, fsm::survivor_agreement_table>("agreement");
  add<fsm::Channel, fsm::channel_table>("channel");
  add<fsm::Gateway, fsm::gateway_table>("gateway");
  add<fsm::Source, fsm::source_table>("source");
  add<fsm::Destination, fsm::destination_table>("destination");
  add<fsm::Checkpointer, fsm::checkpointer_table>("checkpointer");
  add<fsm::StreamEnd, fsm::stream_end_table>("stream end");
  add<fsm::Producer, fsm::producer_table>("producer");
  add<fsm::ChannelSender, fsm::channel_sender_table>("channel sender");
  add<fsm::ChannelReceiver, fsm::channel_receiver_table>("channel receiver");
}

RowCoverage::~RowCoverage() {
  for (const Table& table : tables_) *table.hook = nullptr;
}

void RowCoverage::print(bool every_row) const {
  for (const Table& table : tables_) {
    const std::size_t size = table.rows.size();
    fmt::print("{}: {} of {} rows reached\n", table.name, size - std::ranges::count(table.counts, 0U), size);
    for (std::size_t at = 0; every_row && at < size; ++at) {
      const std::uint64_t count = table.counts[at];
      fmt::print("{:>14}  {}\n", count > 0 ? std::to_string(count) : "never", table.rows[at]);
    }
  }
}

std::vector<std::string> RowCoverage::gaps() const {
  std::vector<std::string> found;
  std::set<std::string> unmatched = exempt_rows;
  for (const Table& table : tables_) {
    for (std::size_t at = 0; at < table.rows.size(); ++at) {
      const bool is_exempt = unmatched.erase(table.rows[at]) > 0;
      if (table.counts[at] == 0 && !is_exempt) found.push_back("no seed took the row " + table.rows[at]);
    }
  }
  for (const std::string& row : unmatched) found.push_back("an exemption names no row: " + row);
  return found;
}

}  // namespace troupe::sim
