#include "platform/machine/rank_table.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "platform/text/file_limits.hpp"
#include "platform/text/json_node.hpp"

namespace troupe {
namespace {

constexpr std::uint16_t default_port = 60000;

bool is_ip(const std::string& text) {
  in6_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1 || inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

std::string text_or_empty(const JsonNode& node, std::string_view key) {
  const auto found = node.find(key);
  return found ? found->text() : "";
}

void check_count(const JsonNode& parent, std::string_view key, std::size_t listed) {
  const auto claim = parent.find(key);
  if (claim && static_cast<std::size_t>(claim->integer(0, max_planned_ranks)) != listed) {
    claim->refuse(fmt::format("it is {}, but the list has {}", claim->text(), listed));
  }
}

// Numbers distinct names from 0, in order of first appearance.
class Labels {
 public:
  int of(const std::string& name) {
    return numbers_.try_emplace(name, static_cast<int>(numbers_.size())).first->second;
  }

 private:
  std::map<std::string, int> numbers_;
};

class Reader {
 public:
  explicit Reader(JsonNode root) : root_(std::move(root)) {}

  RankTable read() {
    check_header();
    if (const auto ranks = root_.find("rank_list")) {
      read_ranks(*ranks);
    } else if (const auto servers = root_.find("server_list")) {
      read_servers(*servers);
    } else if (const auto groups = root_.find("group_list")) {
      read_groups(*groups);
    }
    if (entries_.empty())
      root_.refuse("it lists no ranks: they belong in server_list, rank_list or group_list");
    const std::vector<Level> labelled = levels();
    table_.topology = Topology::nest(labelled).wired(wiring_);
    if (std::ssize(std::set(labelled[0].group_of.begin(), labelled[0].group_of.end())) <
        table_.topology.hosts()) {
      table_.warnings.push_back(root_.with_location(
          "a layer 0 instance appears under several higher ones, and is taken to be a host under each"));
    }
    return std::move(table_);
  }

 private:
  struct Entry {
    JsonNode node;
    int rank;
    /// The rank's group on each level, from the host up.
    std::vector<int> labels;
  };

  void check_header() const {
    if (const auto version = root_.find("version")) {
      const double number = version->quantity(Unit::none);
      if (number < 1 || number >= 3) version->refuse("the versions that Troupe reads are 1.0, 1.2 and 2.0");
    }
    if (const auto status = root_.find("status"); status && normalized_name(status->text()) != "completed") {
      status->refuse(
          fmt::format(R"(it is "{}", so the table is not ready; it must be "completed")", status->text()));
    }
  }

  void add(const JsonNode& node, int rank, std::vector<int> labels, const std::string& host_ip,
           const std::string& server_id, const std::vector<std::string>& device_addresses) {
    if (entries_.size() == max_planned_ranks)
      node.refuse(fmt::format("there are more than {} ranks", max_planned_ranks));
    entries_.push_back({node, rank, std::move(labels)});
    if (rank != 0) return;
    table_.root_host = is_ip(host_ip) ? host_ip : is_ip(server_id) ? server_id : "";
    std::ranges::copy_if(device_addresses, std::back_inserter(table_.guessed_root_hosts), is_ip);
    // Do not use a numeric id as a host name: a resolver would take "1" for an IP address.
    if (server_id.find_first_not_of("0123456789.") != std::string::npos)
      table_.guessed_root_hosts.push_back(server_id);
    const auto port = node.find("host_port");
    table_.root_port =
        port && !port->text().empty() ? static_cast<std::uint16_t>(port->integer(1, 65535)) : default_port;
  }

  static int rank_id(const JsonNode& node) { return node.at("rank_id").integer(0, max_planned_ranks - 1); }

  // Reads versions 1.0 and 1.2.
  void read_servers(const JsonNode& list) {
    const std::vector<JsonNode> servers = list.items(max_planned_ranks);
    check_count(root_, "server_count", servers.size());
    std::map<std::string, int> pods = read_pods();
    const bool has_pods = !pods.empty();
    std::map<std::string, std::string> first_with_id;
    for (int host = 0; host < std::ssize(servers); ++host) {
      const JsonNode& server = servers[host];
      const std::string id = server.at("server_id").text();
      if (const auto [first, is_new] = first_with_id.try_emplace(id, server.location()); !is_new) {
        const std::string repeat = fmt::format("it has the same server_id as {}", first->second);
        if (has_pods) server.refuse(repeat + ", so its pod is unclear");
        table_.warnings.push_back(server.with_location(repeat + "; it is taken to be another host"));
      }
      std::vector<int> labels{host};
      if (has_pods) {
        const auto pod = pods.extract(id);
        if (!pod) server.refuse(fmt::format("no pod in super_pod_list has the server \"{}\"", id));
        labels.push_back(pod.mapped());
      }
      for (const JsonNode& device : server.at("device").items()) {
        add(device, rank_id(device), labels, text_or_empty(server, "host_ip"), id,
            {text_or_empty(device, "device_ip")});
      }
    }
    if (!pods.empty()) {
      root_.at("super_pod_list")
          .refuse(fmt::format("the server \"{}\" is not in server_list", pods.begin()->first));
    }
  }

  [[nodiscard]] std::map<std::string, int> read_pods() const {
    std::map<std::string, int> pods;
    const auto list = root_.find("super_pod_list");
    if (!list) return pods;
    Labels labels;
    for (const JsonNode& pod : list->items()) {
      for (const JsonNode& server : pod.at("server_list").items()) {
        if (!pods.emplace(server.at("server_id").text(), labels.of(pod.at("super_pod_id").text())).second) {
          server.refuse("this server is already in a pod");
        }
      }
    }
    return pods;
  }

  // Reads version 2.0, in which the ranks with the same net_instance_id on a layer form a group.
  void read_ranks(const JsonNode& list) {
    const std::vector<JsonNode> ranks = list.items();
    check_count(root_, "rank_count", ranks.size());
    std::array<Labels, max_levels> instances;
    std::vector<int> first_layers;
    for (const JsonNode& rank : ranks) {
      const JsonNode level_list = rank.at("level_list");
      std::map<int, int> by_layer;
      std::vector<std::string> addresses;
      for (const JsonNode& level : level_list.items()) {
        const int layer = level.at("net_layer").integer(0, max_levels - 1);
        if (!by_layer.emplace(layer, instances.at(layer).of(level.at("net_instance_id").text())).second) {
          level.refuse(fmt::format("net_layer {} appears twice", layer));
        }
        if (layer == 0 && normalized_name(text_or_empty(level, "net_type")) == "clos")
          wiring_.fabric = Fabric::clos;
        if (const auto found = level.find("rank_addr_list"); found && layer > 0) {
          for (const JsonNode& address : found->items()) addresses.push_back(text_or_empty(address, "addr"));
        }
      }
      std::vector<int> layers;
      std::vector<int> labels;
      for (const auto& [layer, label] : by_layer) {
        layers.push_back(layer);
        labels.push_back(label);
      }
      if (!by_layer.contains(0)) level_list.refuse("it has no net_layer 0");
      if (first_layers.empty()) first_layers = layers;
      if (layers != first_layers) {
        level_list.refuse(fmt::format("it has the layers {}, but the first rank has {}",
                                      fmt::join(layers, ", "), fmt::join(first_layers, ", ")));
      }
      add(rank, rank_id(rank), std::move(labels), text_or_empty(rank, "host_ip"), "", addresses);
    }
  }

  // Reads the legacy form. Ranks without a rank_id are numbered in file order.
  void read_groups(const JsonNode& list) {
    std::vector<JsonNode> groups = list.items();
    check_count(root_, "group_count", groups.size());
    const auto world = std::ranges::find(
        groups, "hccl_world_group", [](const JsonNode& group) { return text_or_empty(group, "group_name"); });
    if (world != groups.end()) groups = {*world};
    Labels hosts;
    for (const JsonNode& group : groups) {
      const std::vector<JsonNode> instances = group.at("instance_list").items();
      check_count(group, "instance_count", instances.size());
      const std::size_t before = entries_.size();
      for (const JsonNode& instance : instances) {
        const std::string id = instance.at("server_id").text();
        int next = instance.find("rank_id") ? rank_id(instance) : static_cast<int>(entries_.size());
        for (const JsonNode& device : instance.at("devices").items()) {
          add(device, device.find("rank_id") ? rank_id(device) : next++, {hosts.of(id)}, "", id,
              {text_or_empty(device, "device_ip")});
        }
      }
      for (const char* key : {"device_count", "device_num"})
        check_count(group, key, entries_.size() - before);
    }
  }

  std::vector<Level> levels() {
    std::ranges::stable_sort(entries_, {}, &Entry::rank);
    std::vector<Level> levels(entries_[0].labels.size(), {LevelKind::pod, {}});
    levels[0].reach = LevelKind::host;
    for (int rank = 0; rank < std::ssize(entries_); ++rank) {
      const Entry& entry = entries_[rank];
      if (entry.rank < rank) {
        entry.node.refuse(
            fmt::format("rank {} is also at {}", entry.rank, entries_[rank - 1].node.location()));
      }
      if (entry.rank > rank) {
        entry.node.refuse(
            fmt::format("this is rank {}, but there is no rank {}; the {} ranks must be numbered from 0",
                        entry.rank, rank, entries_.size()));
      }
      for (std::size_t level = 0; level < levels.size(); ++level)
        levels[level].group_of.push_back(entry.labels[level]);
    }
    return levels;
  }

  JsonNode root_;
  std::vector<Entry> entries_;
  Wiring wiring_;
  RankTable table_;
};

}  // namespace

RankTable read_rank_table(const std::string& path) {
  return Reader(JsonNode::read("rank table", path, max_rank_table_bytes)).read();
}

}  // namespace troupe
