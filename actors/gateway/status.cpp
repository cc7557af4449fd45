#include "actors/gateway/status.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

namespace troupe::gateway {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr const char* full_loop =
    "queue \"dead-letters\" waits for itself: it is full, and so is the queue that it is routed back to";

struct Row {
  std::string_view kind;
  std::string_view state;
  std::size_t depth = 0;
  std::size_t limit = 0;
  std::size_t bytes = 0;
  Counts counts{};
  std::size_t unacknowledged = 0;
  std::string_view transport{};
  Blame blame{};
};

Row row_of(const Queue& queue) {
  const Store& store = *queue.store;
  const bool full = queue.destination->state() == Destination::State::full;
  return {"queue",
          full ? name_of(queue.destination->state()) : name_of(queue.source->state()),
          store.size() + queue.consumers->dying(),
          store.config.depth,
          store.bytes(),
          store.counts,
          store.unacknowledged,
          "",
          {store.reader.lock().get()}};
}

Blame blame_of(const Group& group) {
  if (!group.merge->members.empty()) return {group.source.get()};
  for (const auto& member : group.router->members) {
    if (member->state() == Destination::State::full || !member->in_service())
      return member->outlet()->blame();
  }
  return {};
}

Row row_of(const Group& group) {
  Counts counts = group.merge->counts;
  counts.received += group.router->routed_count;
  counts.sent += group.router->routed_count;
  return {"group",
          name_of(group.source->state()),
          group.merge->size(),
          group.merge->config.depth,
          0,
          counts,
          0,
          "",
          blame_of(group)};
}

Row row_of(const Channel& channel) {
  const Sender& sender = *channel.sender;
  const PeerLink* const peer_link = channel.sends()    ? sender.peer_link()
                               : channel.receiver ? channel.receiver->peer_link()
                                                  : nullptr;
  Row row = row_of(channel.inbox);
  if (channel.sends()) {
    row = {"",
           name_of(channel.destination->state()),
           sender.on_the_way(),
           sender.depth,
           0,
           sender.counts,
           sender.load(),
           "",
           sender.blame()};
  } else if (peer_link == nullptr) {
    row.state = name_of(Source::State::error);
  }
  row.kind = "channel";
  row.transport = peer_link != nullptr ? peer_link->transport() : "";
  return row;
}

std::uint64_t sent_by(const Queue& queue) { return queue.store->counts.sent; }
std::uint64_t sent_by(const Group& group) { return group.merge->counts.sent + group.router->routed_count; }
std::uint64_t sent_by(const Channel& channel) { return channel.sender->counts.sent + sent_by(channel.inbox); }

}  // namespace

std::string Inquiry::culprit(Blame blame) {
  std::vector<const Source*> chain;
  while (blame.next != nullptr) {
    // The chain meets this text only if it comes back to one of its own sources.
    const auto [entry, is_new] = found_.try_emplace(blame.next, full_loop);
    if (is_new) chain.push_back(blame.next);
    blame = is_new ? blame.next->blame() : Blame{nullptr, entry->second};
  }
  for (const Source* source : chain) found_[source] = blame.text;
  return blame.text;
}

std::string describe_status(const Graph& graph, const std::vector<std::shared_ptr<Client>>& clients,
                            std::string_view state) {
  Inquiry inquiry;
  OrderedJson entities = OrderedJson::array();
  const auto add_all = [&](const auto& named) {
    for (const auto& [name, entity] : named) {
      const Row row = row_of(entity);
      entities.push_back({{"name", name},
                          {"kind", row.kind},
                          {"state", row.state},
                          {"depth", row.depth},
                          {"limit", row.limit},
                          {"bytes", row.bytes},
                          {"received", row.counts.received},
                          {"sent", row.counts.sent},
                          {"rate", entity.meter.rate},
                          {"unacknowledged", row.unacknowledged},
                          {"redelivered", row.counts.redelivered},
                          {"dead_lettered", row.counts.dead_lettered},
                          {"dropped", row.counts.dropped},
                          {"late", row.counts.late},
                          {"transport", row.transport},
                          {"blocked_by", inquiry.culprit(row.blame)}});
    }
  };
  add_all(graph.queues);
  add_all(graph.groups);
  add_all(graph.channels);

  OrderedJson attached = OrderedJson::array();
  for (const auto& client : clients) {
    if (client->gone()) continue;
    const Client::Standing standing = client->standing();
    attached.push_back({{"id", client->id},
                        {"kind", client->produces() ? "producer" : "consumer"},
                        {"queue", client->request().text},
                        {"pid", client->caller().pid},
                        {"user", client->caller().user},
                        {"state", standing.state},
                        {"holds", standing.holds},
                        {"messages", standing.messages},
                        {"rate", client->meter.rate},
                        {"blocked_by", inquiry.culprit(standing.blame)}});
  }

  OrderedJson routes = OrderedJson::array();
  for (const auto& [from, to] : graph.config().routes)
    routes.push_back(
        {{"from", from}, {"to", to}, {"blocked_by", inquiry.culprit({graph.source(from).get()})}});

  const OrderedJson status{{"name", graph.config().name},
                           {"pid", getpid()},
                           {"state", state},
                           {"entities", std::move(entities)},
                           {"clients", std::move(attached)},
                           {"routes", std::move(routes)}};
  return status.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

void read_meters(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients, Seconds elapsed) {
  const auto read_all = [&](auto& named) {
    for (auto& [name, entity] : named) entity.meter.read(sent_by(entity), elapsed);
  };
  read_all(graph.queues);
  read_all(graph.groups);
  read_all(graph.channels);
  for (const auto& client : clients) {
    if (!client->gone()) client->meter.read(client->standing().messages, elapsed);
  }
}

}  // namespace troupe::gateway
