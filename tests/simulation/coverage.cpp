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
const std::set<std::string> exempt_rows{
    // A join blocks its caller, so the caller has no communicator to close yet.
    "rank: joining --leave / close_channels--> leaving",

    // These follow an exception in a handler, such as a failed allocation or a malformed frame from a peer.
    // The simulator injects neither.
    "agreement: idle --abandon / withdraw--> abandoned",
    "agreement: abandoned --abandon / ignore--> abandoned",
    "channel: broken --incoming / ignore--> broken",
    "channel: broken --credit / ignore--> broken",
    "channel: broken --lost / ignore--> broken",
    "channel: closed --incoming / ignore--> closed",
    "channel: closed --credit / ignore--> closed",
    "channel: closed --lost / ignore--> closed",
    "source: closed --fault / ignore--> closed",
    "destination: push --fault / ignore--> error",
    "destination: closed --fault / ignore--> closed",

    // These need a message that is in the mailbox while an edit removes its queue. No scenario removes one.
    "destination: closed --pushed / ignore--> closed",
    "destination: closed --refused / resume--> closed",
    "destination: closed --room / ignore--> closed",

    // No scenario has 256 messages ready at once, or cancels a receive.
    "source: try_push --taken [quota_spent] / yield--> idle",
    "stream end: sent --ask / ignore--> sent",

    // These are races that are too rare for a few thousand seeds to hit reliably.
    "agreement: decided --proposal / ignore--> decided",
    "agreement: abandoned --proposal / ignore--> abandoned",
    "channel: broken --window / ignore--> broken",
    "gateway: closed --query / refuse--> closed",
    "gateway: closed --tick / ignore--> closed",
    "gateway: closed --fault / ignore--> closed",
    "source: try_push --recover / yield--> idle",
};

}  // namespace

template <class Kind, const auto& table>
void RowCoverage::add(std::string_view name) {
  std::uint64_t*& hook = fsm::Machine<Kind, table>::row_counts;
  Table& added = tables_.emplace_back(Table{name, {}, std::vector<std::uint64_t>(table.size()), &hook});
  for (const fsm::Row<Kind>& row : table) added.rows.push_back(fmt::format("{}: {}", name, describe(row)));
  hook = added.counts.data();
}

// Simulated links use no Connection, so its two tables are missing. supervisor_test.cpp takes their rows.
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
