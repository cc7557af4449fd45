// troupe status
#include <unistd.h>

#include <memory>
#include <thread>

#include "cli/command.hpp"
#include "cli/gateway/snapshot.hpp"
#include "cli/gateway/target.hpp"
#include "cli/output.hpp"

namespace troupe::cli {
namespace {

enum class Form { table, json, dot, prometheus };

struct Request {
  Target gateway;
  Form form = Form::table;
  bool watch = false;
  std::optional<Seconds> interval;
};

std::string render(const Gateway& gateway, const Request& request) {
  const std::string status = gateway.status();
  switch (request.form) {
    case Form::json: return lay_out_json(status, request.watch);
    case Form::dot: return as_dot(read_snapshot(status), read_members(gateway.configuration()));
    case Form::prometheus: return as_prometheus(read_snapshot(status));
    case Form::table: break;
  }
  return as_table(read_snapshot(status));
}

int status(const Request& request) {
  if (request.interval && !request.watch) refuse("--interval goes with --watch");
  const Gateway gateway = request.gateway.connect();
  const bool redraws = request.watch && request.form == Form::table && isatty(STDOUT_FILENO) == 1;
  const std::string clear_screen = redraws ? "\x1b[H\x1b[2J" : "";
  while (true) {
    print_line(clear_screen + render(gateway, request));
    if (!request.watch) return 0;
    if (!redraws && request.form != Form::json) print_line("");
    std::this_thread::sleep_until(deadline_after(request.interval.value_or(Seconds(1))));
  }
}

}  // namespace

Command status_command() {
  const auto request = std::make_shared<Request>();
  using Text = const std::string&;
  const auto choose = [request](Form form) {
    return [request, form](Text) {
      if (request->form != Form::table) refuse("give only one of --json, --dot and --prometheus");
      request->form = form;
    };
  };
  return {
      .name = "status",
      .summary = "Show a gateway's queues and clients, and what blocks them",
      .options =
          {
              request->gateway.name_option(),
              {"--json", "", "Print a JSON document", choose(Form::json)},
              {"--dot", "", "Print a Graphviz graph", choose(Form::dot)},
              {"--prometheus", "", "Print Prometheus metrics", choose(Form::prometheus)},
              {"--watch", "", "Print it again and again", [request](Text) { request->watch = true; }},
              {"--interval", "SECONDS", "The pause between those (1)",
               [request](Text text) { request->interval = Seconds(parse_above("--interval", text, 0)); }},
              request->gateway.wait_option(),
          },
      .run = [request](const Invocation&) { return status(*request); },
  };
}

}  // namespace troupe::cli
