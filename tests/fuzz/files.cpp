// Fuzzes the files that people write: rank tables, and gateway files with their edits.
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/gateway_file/config.hpp"
#include "platform/machine/rank_table.hpp"
#include "platform/os/system.hpp"
#include "platform/settings/selection_config.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {
namespace {

void read_table(std::string_view text) {
  const FileDescriptor file(memfd_create("rank table", MFD_CLOEXEC));
  require(write(file.get(), text.data(), text.size()) == std::ssize(text), "the table is written");
  static SelectionConfig selection{load_platform("Ascend910B"), {}, {}, {}, {}};
  selection.topology = read_rank_table(fmt::format("/proc/self/fd/{}", file.get())).topology;
  require(!selection.topology->shape().empty(), "it has a shape");
  require(decode_selection_config(encode(selection)) == selection, "the other ranks get what rank 0 read");
}

void write_back(const gateway::Config& config) {
  const std::string written = gateway::write_config(config);
  try {
    const gateway::Config again = gateway::parse_config(written);
    require(gateway::write_config(again) == written && again.queues == config.queues &&
                again.groups == config.groups && again.channels == config.channels &&
                again.routes == config.routes && again.peers == config.peers,
            "a written configuration reads back the same");
  } catch (const Error& error) {
    require(false, error.what());
  }
}

// A form feed separates the gateway file from an edit to it.
void read_gateway_file(std::string_view input) {
  const std::size_t end = input.find('\f');
  const gateway::Config config = gateway::parse_config(input.substr(0, end));
  write_back(end == std::string_view::npos ? config
                                           : gateway::edit_config(config, input.substr(end + 1)).config);
}

}  // namespace

Target rank_table() {
  return {
      {R"({"version":"1.0","server_count":"2","status":"completed","server_list":[
{"server_id":"a","host_ip":"127.0.0.1","device":[{"rank_id":0,"host_port":7},{"rank_id":"2"}]},
{"server_id":"b","device":[{"rank_id":1,"device_ip":"::1"}]}]} // two hosts)",
       R"({"version":1.2,"server_list":[{"server_id":1,"device":[{"rank_id":1}]},
{"server_id":2,"device":[{"rank_id":0}]}],"super_pod_list":[
{"super_pod_id":0,"server_list":[{"server_id":1}]},{"super_pod_id":1,"server_list":[{"server_id":2}]}]})",
       R"({"version":"2.0","rank_count":2,"rank_list":[
{"rank_id":0,"level_list":[{"net_layer":0,"net_instance_id":"a","net_type":"CLOS"},
{"net_layer":1,"net_instance_id":"p","rank_addr_list":[{"addr":"127.0.0.1"}]}]},
{"rank_id":1,"level_list":[{"net_layer":0,"net_instance_id":"b"},{"net_layer":1,"net_instance_id":"p"}]}]})",
       R"({"group_count":1,"group_list":[{"group_name":"hccl_world_group","device_num":2,"instance_count":1,
"instance_list":[{"server_id":"a","rank_id":0,"devices":[{},{"rank_id":1}]}]}]})"},
      read_table,
      ErrorCode::invalid_argument};
}

Target gateway_file() {
  const std::string linked = R"({"name":"g","peers":["127.0.0.1:1","[::1]:2"],
"queues":[{"name":"in"},{"name":"a"},{"name":"b"}],"groups":[{"name":"w","members":["a","b"]}],
"channels":[{"name":"c","peer_rank":1,"tag":7,"depth":64}],
"routes":[{"from":"in","to":"w"},{"from":"in","to":"c"}]})";
  return {
      {linked, linked + "\f" + R"({"remove":{"queues":["b"],"groups":["w"],"routes":[{"from":"in","to":"c"}]},
"add":{"groups":[{"name":"w","policy":"broadcast","members":["a"]}],"peers":{"2":"localhost:3"}},"discard":true})",
       R"({"version":1,"name":"g","rank":1,"peers":[null,"localhost:1"],"listen":"127.0.0.1:2",
"secret_file":"s","socket":"/g/../s","allow":{"users":[1],"groups":[2]},"drain_timeout":"20ms"})",
       R"({"name":"g","queues":[{"name":"q","depth":8,"max_bytes":"64M","when_full":"overwrite","producers":2,
"ack_timeout":"1.5min","max_deliveries":3,"dead_letter":"d","batch":{"count":4,"timeout":0.25}},{"name":"d"}]})",
       R"({"name":"g","state":"/g/state","on_damage":"skip","queues":[
{"name":"p","durability":"power","depth":1000000000,"replacement_timeout":"never"},{"name":"n","durability":"none"}]})",
       R"({"name":"g","queues":[{"name":"a"},{"name":"\u00e9"},{"name":"dead-letters","depth":9}],
"groups":[{"name":"m","policy":"dynamic","members":["a"],"gap_timeout":"never","depth":2}],
"routes":[{"from":"m","to":"é"}]} /* a merge */)"},
      read_gateway_file,
      ErrorCode::invalid_argument};
}

}  // namespace troupe::fuzz
