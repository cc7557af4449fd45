// The troupe program: parses the command line and hands over to a subcommand.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <optional>
#include <troupe/version.hpp>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/values.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {
namespace {

constexpr int usage_status = 2;

void declare(CLI::App& app, const Command& command) {
  CLI::App* parser = app.add_subcommand(command.name, command.summary);
  parser->footer(command.footer)->require_subcommand(command.run ? 0 : 1, 1);
  parser->prefix_command(command.trailing == TrailingArgs::program)
      ->allow_extras(command.trailing == TrailingArgs::words);
  for (const Command& subcommand : command.subcommands) declare(*parser, subcommand);
  for (const Option& option : command.options) {
    if (option.placeholder.empty()) {
      parser->add_flag_callback(option.names, [&option] { option.on_value(""); }, option.help);
    } else {
      parser->add_option_function<std::string>(option.names, option.on_value, option.help)
          ->type_name(option.placeholder)
          ->required(option.required);
    }
  }
}

// Returns the program and its arguments: the words that CLI11 did not consume, followed by `from_dashes`,
// which starts at the first `--`. That `--` is dropped if it comes before the program, and is otherwise one
// of the program's arguments.
Args program_from(Args left_over, const Args& from_dashes) {
  if (!left_over.empty() && left_over[0].starts_with('-')) usage_error("there is no option " + left_over[0]);
  const bool dashes_are_ours = left_over.empty() && !from_dashes.empty();
  left_over.insert(left_over.end(), from_dashes.begin() + (dashes_are_ours ? 1 : 0), from_dashes.end());
  if (left_over.empty()) usage_error("name a program after the options: -- PROGRAM [ARGUMENTS]");
  return left_over;
}

Args words_from(Args left_over, const Args& from_dashes) {
  for (const std::string& word : left_over) {
    if (word.size() > 1 && word.starts_with('-')) usage_error("there is no option " + word);
  }
  if (!from_dashes.empty()) left_over.insert(left_over.end(), from_dashes.begin() + 1, from_dashes.end());
  return left_over;
}

// Runs whichever of `commands` the user named, and returns its exit status. Returns nothing if none was
// named.
std::optional<int> run_parsed(const CLI::App& app, const std::vector<Command>& commands,
                              const Args& arguments) {
  const Args from_dashes(std::ranges::find(arguments, "--"), arguments.end());
  for (const Command& command : commands) {
    const CLI::App& parser = *app.get_subcommand(command.name);
    if (!parser.parsed()) continue;
    if (!app.parse_order().empty()) usage_error(command.name + " must come straight after " + app.get_name());
    if (const auto status = run_parsed(parser, command.subcommands, arguments)) return status;
    switch (command.trailing) {
      case TrailingArgs::program:
        return command.run({arguments, program_from(parser.remaining(), from_dashes)});
      case TrailingArgs::words: return command.run({arguments, words_from(parser.remaining(), from_dashes)});
      case TrailingArgs::nothing: break;
    }
    if (!from_dashes.empty()) usage_error(command.name + " takes nothing after --");
    return command.run({arguments, {}});
  }
  return std::nullopt;
}

int dispatch(const Args& arguments) {
  const std::vector<Command> commands{run_command(),   mpi_command(),   bench_command(), check_command(),
                                      plan_command(),  tune_command(),  info_command(),  gateway_command(),
                                      queue_command(), route_command(), status_command()};

  CLI::App app("Starts, measures and plans Troupe jobs, and operates gateways.", "troupe");
  app.set_version_flag("--version", "troupe " + std::string(version()));
  app.require_subcommand(0, 1);
  for (const Command& command : commands) declare(app, command);

  // Hide everything from `--` onwards from CLI11, which would interpret arguments such as "[a,b]" even there.
  const auto dashes = std::ranges::find(arguments, "--");
  try {
    app.parse(Args(std::make_reverse_iterator(dashes), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    usage_error(std::string(error.what()) + " (see --help)");
  }

  if (const auto status = run_parsed(app, commands, arguments)) return *status;
  std::cerr << app.help();
  return usage_status;
}

}  // namespace
}  // namespace troupe::cli

int main(int argc, char** argv) {
  try {
    return troupe::cli::dispatch({argv + 1, argv + argc});
  } catch (...) {
    const troupe::Error error = troupe::as_error(std::current_exception());
    troupe::cli::print_diagnostic(error.what());
    return error.code() == troupe::ErrorCode::invalid_argument ? troupe::cli::usage_status : 1;
  }
}
