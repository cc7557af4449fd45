// troupe status
#include <unistd.h>

#include <memory>
#include <thread>

#include "cli/command.hpp"
#include "cli/gateway/snapshot.hpp"
#include "cli/gateway/target.hpp"
#include "cli/output.hpp"
#include "cli/status/census.hpp"

namespace troupe::cli {
namespace {

enum class Form { table, json, dot, prometheus };

struct StatusRequest {
  Target gateway;
  bool names_gateway = false;
  Seconds patience_with_ranks{2};
  Form form = Form::table;
  bool watch = false;
  std::optional<Seconds> interval;
};

std::string render(const Gateway& gateway, const StatusRequest& request) {
  const std::string status = gateway.status();
  switch (request.form) {
    case Form::json: return lay_out_json(status, request.watch);
    case Form::dot: return as_dot(read_snapshot(status), read_members(gateway.configuration()));
    case Form::prometheus: return as_prometheus(read_snapshot(status));
    case Form::table: break;
  }
  return as_table(read_snapshot(status));
}

std::string render_jobs(const StatusRequest& request) {
  const Census census = take_census(request.patience_with_ranks);
  return request.form == Form::json ? as_json(census, request.watch) : as_table(census);
}

int status(const StatusRequest& request) {
  if (request.interval && !request.watch) refuse("--interval goes with --watch");
  if (!request.names_gateway && request.form != Form::table && request.form != Form::json)
    refuse("--dot and --prometheus need a gateway's name");
  const auto gateway = request.names_gateway ? std::optional(request.gateway.connect()) : std::nullopt;
  const bool redraws = request.watch && request.form == Form::table && isatty(STDOUT_FILENO) == 1;
  const std::string clear_screen = redraws ? "\x1b[H\x1b[2J" : "";
  while (true) {
    print_line(clear_screen + (gateway ? render(*gateway, request) : render_jobs(request)));
    if (!request.watch) return 0;
    if (!redraws && request.form != Form::json) print_line("");
    std::this_thread::sleep_until(deadline_after(request.interval.value_or(Seconds(1))));
  }
}

}  // namespace

Command status_command() {
  const auto request = std::make_shared<StatusRequest>();
  using Text = const std::string&;
  const auto choose = [request](Form form) {
    return [request, form](Text) {
      if (request->form != Form::table) refuse("give only one of --json, --dot and --prometheus");
      request->form = form;
    };
  };
  return {
      .name = "status",
      .summary = "Show whom this host's ranks wait for, or a gateway's queues and what blocks them",
      .options =
          {
              {"GATEWAY", "NAME",
               "A gateway's name, or the path of its socket. Without it, your jobs are shown",
               [request](Text name) {
                 request->gateway.name = name;
                 request->names_gateway = true;
               }},
              {"--json", "", "Print a JSON document", choose(Form::json)},
              {"--dot", "", "Print a Graphviz graph", choose(Form::dot)},
              {"--prometheus", "", "Print Prometheus metrics", choose(Form::prometheus)},
              {"--watch", "", "Print it again and again", [request](Text) { request->watch = true; }},
              {"--interval", "SECONDS", "The pause between those (1)",
               [request](Text text) { request->interval = parse_seconds("--interval", text); }},
              {"--wait", "SECONDS",
               "How long to wait for the gateway to start (5), or for ranks to answer (2)",
               [request](Text text) {
                 request->gateway.wait_option().take(text);
                 request->patience_with_ranks = request->gateway.patience;
               }},
          },
      .run = [request](const Invocation&) { return status(*request); },
  };
}

}  // namespace troupe::cli
