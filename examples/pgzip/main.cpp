// Compresses a file on several cores, into a form that gunzip restores:
//
//   troupe-pgzip INPUT OUTPUT [WORKERS]
//
//   reader -> blocks -> workers (dynamic) -> work-N -> worker N -> done-N -> merge -> ordered -> writer
//
// Each block becomes a self-contained gzip member with the block's transaction id.
// The merge puts the members back in order of that id.
#define ZLIB_CONST
#include <zlib.h>

#include <iostream>
#include <thread>
#include <troupe/gateway.hpp>

#include "../pipeline/blocks.hpp"
#include "../pipeline/stages.hpp"
#include "output.hpp"

namespace {

constexpr int restarts_of_a_worker = 3;

// Returns the gateway's configuration. `max_deliveries` is 0, which means no limit, because the merge would
// skip a block that was dead-lettered. If one block kills every worker, the limit on restarts ends the run
// instead. A run cannot be resumed, so no queue is stored on disk.
std::string configuration(const std::string& name, int workers) {
  return R"({"name": ")" + name + R"(", "state": "state",
    "queues": [{"name": "blocks", "depth": 4, "durability": "none"},
               {"name": "ordered", "depth": 8, "durability": "none"}, )" +
         list_of("work", workers, R"({"depth": 1, "max_deliveries": 0, "durability": "none", "name": )",
                 "}") +
         ", " + list_of("done", workers, R"({"depth": 4, "durability": "none", "name": )", "}") + R"(],
    "groups": [{"name": "workers", "policy": "dynamic", "members": [)" +
         list_of("work", workers) + R"(]},
               {"name": "merge", "depth": 16, "members": [)" +
         list_of("done", workers) + R"(]}],
    "routes": [{"from": "blocks", "to": "workers"}, {"from": "merge", "to": "ordered"}]})";
}

// Compresses straight from the received message into a loan. Both are in shared memory, so nothing is copied.
troupe::Loan compress_block(const troupe::Message& block, troupe::Producer& producer) {
  constexpr int gzip_format = MAX_WBITS + 16;
  constexpr int memory_level = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_format, memory_level,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::runtime_error("zlib cannot start");
  }
  const std::unique_ptr<z_stream, int (*)(z_streamp)> owner(&stream, deflateEnd);
  troupe::Loan member = producer.loan(deflateBound(&stream, block.size())).get();
  stream.next_in = reinterpret_cast<const Bytef*>(block.data());
  stream.avail_in = static_cast<uInt>(block.size());
  stream.next_out = reinterpret_cast<Bytef*>(member.data());
  stream.avail_out = static_cast<uInt>(member.size());
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) throw std::runtime_error("zlib cannot compress a block");
  member.truncate(stream.total_out);
  return member;
}

void work(const troupe::Gateway& gateway, int worker) {
  troupe::Consumer consumer = gateway.consumer(numbered("work", worker), {.prefetch = 2});
  troupe::Producer producer = gateway.producer(numbered("done", worker));
  for (troupe::Message block; !(block = consumer.receive().get()).end_of_stream();) {
    producer.send(compress_block(block, producer), {.transaction = block.transaction()}).get();
    // Acknowledge only after the send, so that if this worker dies earlier, its replacement gets the block.
    block.ack();
  }
  producer.end().get();
}

void write_members(troupe::Consumer consumer, Output& output) {
  output.open();
  std::uint64_t next = 1;
  for (troupe::Message member; !(member = consumer.receive().get()).end_of_stream(); member.ack()) {
    // A block arrives twice if a worker died between sending it and acknowledging its input.
    if (member.transaction() < next) continue;
    if (member.transaction() > next)
      throw std::runtime_error("block " + std::to_string(next) + " is missing");
    output.append(member);
    ++next;
  }
  output.sync();
}

void compress_file(const std::string& input, const std::string& path, int workers) {
  namespace fs = std::filesystem;
  checked(access(input.c_str(), R_OK), "read " + input);
  if (fs::is_regular_file(path) && fs::equivalent(input, path)) throw std::runtime_error("OUTPUT is INPUT");

  const std::string name = unique_name("pgzip");
  Stages stages;
  Output output(path, fs::status(input).permissions() & fs::perms::all);
  stages.serve("gateway", configuration(name, workers));
  stages.start("reader", [&] { send_blocks(input, connect_to(name).producer("blocks")); });
  for (int worker = 0; worker < workers; ++worker) {
    stages.start(
        numbered("worker", worker), [&name, worker] { work(connect_to(name), worker); },
        restarts_of_a_worker);
  }
  stages.start("writer",
               [&] { write_members(connect_to(name).consumer("ordered", {.prefetch = 4}), output); });
  stages.wait();
  output.commit();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3 || argc > 4 || argv[1][0] == '-' || argv[2][0] == '-') {
    std::cerr << "usage: troupe-pgzip INPUT OUTPUT [WORKERS]\n";
    return 2;
  }
  try {
    const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, max_replicas);
    compress_file(argv[1], argv[2], argc == 4 ? parse_replicas("WORKERS", argv[3]) : cores);
  } catch (const std::exception& error) {
    std::cerr << "troupe-pgzip: " + std::string(error.what()) + "\n";
    return 1;
  }
}
