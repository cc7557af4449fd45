// A subcommand, described as data so that only main.cpp compiles CLI11.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace troupe::cli {

using Args = std::vector<std::string>;

struct Option {
  /// As CLI11 spells them: "-n,--ranks", or a bare word for a positional argument.
  std::string names;
  /// What the help calls the value. Empty for a switch.
  std::string value;
  std::string help;
  /// Throws an invalid_argument error that names the option, if the value is bad.
  std::function<void(const std::string&)> on_value;
  bool required = false;
};

struct Invocation {
  /// The whole command line, after this program's name.
  Args arguments;
  /// The program or the words that the command takes besides its options.
  Args rest;
};

/// What a command takes besides its options.
enum class TrailingArgs { nothing, program, words };

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options{};
  /// Gives the exit status. Empty if a subcommand is required.
  std::function<int(const Invocation&)> run{};
  TrailingArgs rest = TrailingArgs::nothing;
  std::string footer{};
  std::vector<Command> subcommands{};
};

Command run_command();
Command bench_command();
Command plan_command();
Command tune_command();
Command info_command();
Command gateway_command();
Command queue_command();
Command route_command();
Command status_command();
Command bench_gateway_command();

}  // namespace troupe::cli
