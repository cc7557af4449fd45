// Fills a stored queue with no consumer, or drains it with acknowledgements, and prints the seconds taken.
// usage: backlog_times troupe|redis|nats fill|drain ADDRESS BYTES COUNT      backlog.py builds and runs it
// Each message holds its sequence number, and must come back in order.
// A client has up to `in_flight` requests pending.
#include <hiredis/hiredis.h>
#include <nats/nats.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <stdexcept>
#include <string>
#include <troupe/troupe.hpp>
#include <vector>

namespace {

std::string address;
std::vector<char> payload;
long count = 0, in_flight = 0, checked = 0;

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

const std::vector<char>& numbered(long number) {
  std::memcpy(payload.data(), &number, sizeof number);
  return payload;
}

void check(const void* data, std::size_t size) {
  require(size == payload.size() && std::memcmp(data, &checked, sizeof checked) == 0,
          "a message is missing or wrong");
  ++checked;
}

void run_troupe(bool fill) {
  const auto gateway = troupe::Gateway::connect(address, {.timeout = troupe::Seconds(60)});
  if (fill) {
    auto producer = gateway.producer("q");
    std::deque<troupe::Future<void>> sends;
    for (long i = 0; i < count; ++i) {
      sends.push_back(producer.send(std::as_bytes(std::span(numbered(i)))));
      for (; std::ssize(sends) > (i + 1 < count ? in_flight : 0); sends.pop_front()) sends.front().get();
    }
    producer.close({.timeout = troupe::Seconds(60)});
    return;
  }
  auto consumer = gateway.consumer("q", {.prefetch = static_cast<int>(in_flight)});
  while (checked < count) {
    troupe::Message message = consumer.receive({.timeout = troupe::Seconds(10)}).get();
    check(message.data(), message.size());
    message.ack();
  }
}

void run_redis(bool fill) {
  redisContext* const redis = redisConnectUnix(address.c_str());
  require(redis->err == 0, redis->errstr);
  const auto reply = [&] {
    void* answer = nullptr;
    require(redisGetReply(redis, &answer) == REDIS_OK, redis->errstr);
    auto* const typed = static_cast<redisReply*>(answer);
    require(typed->type != REDIS_REPLY_ERROR && typed->type != REDIS_REPLY_NIL,
            "Redis refused, or has no more");
    return std::unique_ptr<redisReply, void (*)(void*)>(typed, freeReplyObject);
  };
  if (fill) {
    redisAppendCommand(redis, "XGROUP CREATE q g 0 MKSTREAM");
    reply();
    for (long first = 0; first < count; first += in_flight) {
      const long last = std::min(count, first + in_flight);
      for (long i = first; i < last; ++i)
        redisAppendCommand(redis, "XADD q * m %b", numbered(i).data(), payload.size());
      for (long i = first; i < last; ++i) reply();
    }
    return;
  }
  while (checked < count) {
    redisAppendCommand(redis, "XREADGROUP GROUP g c COUNT %ld STREAMS q >", in_flight);
    const auto batch = reply();
    std::vector<const char*> ack{"XACK", "q", "g"};
    const redisReply* const entries = batch->element[0]->element[1];
    for (const redisReply* entry : std::span(entries->element, entries->elements)) {
      check(entry->element[1]->element[1]->str, entry->element[1]->element[1]->len);
      ack.push_back(entry->element[0]->str);
    }
    redisAppendCommandArgv(redis, static_cast<int>(ack.size()), ack.data(), nullptr);
    reply();
  }
}

void run_nats(bool fill) {
  const auto must = [](natsStatus status) { require(status == NATS_OK, natsStatus_GetText(status)); };
  natsConnection* connection = nullptr;
  jsCtx* jet = nullptr;
  jsOptions options;
  jsOptions_Init(&options);
  options.PublishAsync.MaxPending = in_flight;
  options.PublishAsync.StallWait = 10000;
  must(natsConnection_ConnectTo(&connection, address.c_str()));
  must(natsConnection_JetStream(&jet, connection, &options));
  if (fill) {
    jsStreamConfig stream;
    jsStreamConfig_Init(&stream);
    stream.Name = "q";
    must(js_AddStream(nullptr, jet, &stream, nullptr, nullptr));
    for (long i = 0; i < count; ++i)
      must(js_PublishAsync(jet, "q", numbered(i).data(), static_cast<int>(payload.size()), nullptr));
    must(js_PublishAsyncComplete(jet, nullptr));
    return;
  }
  natsSubscription* subscription = nullptr;
  jsSubOptions consumer;
  jsSubOptions_Init(&consumer);
  consumer.Config.MaxAckPending = 65536;
  must(js_PullSubscribe(&subscription, jet, "q", "c", nullptr, &consumer, nullptr));
  while (checked < count) {
    natsMsgList batch{};
    must(natsSubscription_Fetch(&batch, subscription, static_cast<int>(std::min(in_flight, count - checked)),
                                10000, nullptr));
    for (natsMsg* message : std::span(batch.Msgs, batch.Count)) {
      check(natsMsg_GetData(message), natsMsg_GetDataLength(message));
      must(natsMsg_Ack(message, nullptr));
    }
    natsMsgList_Destroy(&batch);
  }
  must(natsConnection_Flush(connection));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const std::string system = argv[1];
  address = argv[3];
  payload.assign(std::stoul(argv[4]), 'x');
  count = std::stol(argv[5]);
  in_flight = std::min<long>(1024, (8 << 20) / std::ssize(payload));
  const auto start = std::chrono::steady_clock::now();
  (system == "troupe"  ? run_troupe
   : system == "redis" ? run_redis
                       : run_nats)(std::string(argv[2]) == "fill");
  std::printf("%f\n", troupe::Seconds(std::chrono::steady_clock::now() - start).count());
}
