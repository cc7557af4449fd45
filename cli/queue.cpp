// troupe queue put, troupe queue get
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <limits>
#include <memory>
#include <troupe/error.hpp>

#include "cli/command.hpp"
#include "cli/gateway/lines.hpp"
#include "cli/gateway/target.hpp"
#include "cli/gateway/text.hpp"
#include "cli/output.hpp"
#include "platform/settings.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t most_in_flight = 1024;
constexpr int most_prefetch = 256;

struct QueueRequest {
  Target gateway;
  std::string queue;
  bool end = false;
  bool flush = false;
  std::optional<int> count;
  Seconds timeout = never;
};

Option place_option(QueueRequest& request) {
  const auto split = [&request](const std::string& text) {
    // The gateway may be a socket's path.
    const std::size_t slash = text.rfind('/');
    if (slash == std::string::npos || slash == 0 || slash + 1 == text.size()) {
      refuse(fmt::format("\"{}\" must be GATEWAY/QUEUE, as in left/in", text));
    }
    request.gateway.name = text.substr(0, slash);
    request.queue = text.substr(slash + 1);
  };
  return {"QUEUE", "GATEWAY/QUEUE", "A gateway's name or socket, and one of its queues", split, true};
}

void send_lines(LineReader& input, Producer& producer) {
  std::deque<Future<void>> sends;
  const auto settle = [&](std::size_t keep) {
    for (; sends.size() > keep; sends.pop_front()) sends.front().get();
  };
  const std::function<void()> settle_all = [&] { settle(0); };
  while (const auto line = input.next(settle_all)) {
    sends.push_back(producer.send(*line));
    settle(most_in_flight);
  }
  settle_all();
}

int put_messages(const QueueRequest& request) {
  LineReader input;
  Producer producer = request.gateway.connect().producer(request.queue);
  send_lines(input, producer);
  // Before the flush, as a batch or a merge may be waiting for it.
  if (request.end) producer.end().get();
  const Fates fates = request.flush ? producer.flush().get() : Fates();
  producer.close();
  if (fates.dead_lettered + fates.dropped == 0) return 0;
  say(fmt::format("{} acknowledged, {} dead-lettered, {} dropped", counted(fates.acknowledged, "message"),
                  fates.dead_lettered, fates.dropped));
  return 1;
}

// Gives the reason if it stops short.
std::optional<std::string> print_lines(const QueueRequest& request, Consumer& consumer, LineWriter& output) {
  const auto progress = [&](std::int64_t received) {
    return request.count ? fmt::format("{} of {}", received, counted(*request.count, "message"))
                         : counted(received, "message");
  };
  for (std::int64_t received = 0; received != request.count; ++received) {
    Future<Message> next = consumer.receive();
    if (!next.ready()) {
      output.write_out();
      if (!next.wait_for(request.timeout)) {
        return fmt::format("nothing came for {} s, after {}", request.timeout.count(), progress(received));
      }
    }
    Message message = next.get();
    if (message.end_of_stream()) {
      return request.count ? std::optional("the stream ended after " + progress(received)) : std::nullopt;
    }
    output.add(std::move(message));
  }
  return std::nullopt;
}

int get_messages(const QueueRequest& request) {
  // A closed pipe then gets an error, and an orderly goodbye to the gateway.
  std::signal(SIGPIPE, SIG_IGN);
  // Half, so that the gateway refills while a write goes on.
  LineWriter output(most_prefetch / 2);
  const int prefetch = std::clamp(request.count.value_or(most_prefetch), 1, most_prefetch);
  Consumer consumer = request.gateway.connect().consumer(request.queue, {.prefetch = prefetch});
  std::optional<std::string> shortfall;
  try {
    shortfall = print_lines(request, consumer, output);
    output.write_out();
  } catch (...) {
    // This gives the unwritten messages back together. Dropped one by one, they would lose their order.
    consumer.close();
    throw;
  }
  consumer.close();
  if (shortfall) say(*shortfall);
  return shortfall ? 1 : 0;
}

}  // namespace

Command queue_command() {
  const auto request = std::make_shared<QueueRequest>();
  using Text = const std::string&;
  const Command put_command{
      .name = "put",
      .summary = "Send each line of standard input as a message",
      .options =
          {
              place_option(*request),
              {"--end", "", "Then end the stream", [request](Text) { request->end = true; }},
              {"--flush", "", "Wait until consumers have acknowledged them all",
               [request](Text) { request->flush = true; }},
              request->gateway.wait_option(),
          },
      .run = [request](const Invocation&) { return put_messages(*request); },
  };
  const Command get_command{
      .name = "get",
      .summary = "Print a message a line, until the stream ends",
      .options =
          {
              place_option(*request),
              {"-n,--count", "N", "Stop after this many; fewer is an error",
               [request](Text text) {
                 request->count = parse_int("--count", text, 0, std::numeric_limits<int>::max());
               }},
              {"--timeout", "SECONDS", "Fail when nothing has come for this long",
               [request](Text text) { request->timeout = parse_seconds("--timeout", text); }},
              request->gateway.wait_option(),
          },
      .run = [request](const Invocation&) { return get_messages(*request); },
  };
  return {
      .name = "queue",
      .summary = "Put lines into a gateway's queue, or get them out",
      .subcommands = {put_command, get_command},
  };
}

}  // namespace troupe::cli
