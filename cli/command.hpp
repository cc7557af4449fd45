// Describes the subcommands of the `troupe` program as plain data. main.cpp turns these descriptions into a
// parser, so it is the only file that has to compile the CLI11 library.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace troupe::cli {

using Args = std::vector<std::string>;

/// A flag, an option with a value, or a positional argument.
struct Option {
  /// The names in CLI11's syntax: "-n,--ranks", or a bare word such as "FILE" for a positional argument.
  std::string names;
  /// The placeholder for the value in the help text, such as "N". It is empty for a flag that takes no value.
  std::string placeholder;
  std::string help;
  /// Called with the option's value during parsing, or with "" for a flag. If the value is bad, it throws a
  /// `troupe::Error` with the code `invalid_argument`, which names the option.
  std::function<void(const std::string&)> on_value;
  bool required = false;
};

/// The command line, as a command's `run` function gets it after the options have been parsed.
struct Invocation {
  /// Every argument after the program's own name, including the options. `troupe bench -p` needs them to
  /// start copies of itself.
  Args arguments;
  /// The arguments that no `Option` consumed. See `TrailingArgs`.
  Args trailing;
};

/// What a command accepts besides its options. With `nothing`, other arguments are an error. `program` is a
/// command line to run, as in `troupe run -n 2 prog -x`, whose own options are left alone. `words` are plain
/// arguments such as file names, which may come before, between or after the options.
enum class TrailingArgs { nothing, program, words };

/// A subcommand, such as `troupe run`, or a parent of further subcommands, such as `troupe queue`.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options{};
  /// Runs the command, and returns the exit status. The function is empty if the user must name a subcommand.
  std::function<int(const Invocation&)> run{};
  TrailingArgs trailing = TrailingArgs::nothing;
  /// Text for the end of the command's help.
  std::string footer{};
  std::vector<Command> subcommands{};
};

// Each is defined in the source file that is named after its command.
Command run_command();
Command mpi_command();
Command bench_command();
Command check_command();
Command plan_command();
Command tune_command();
Command info_command();
Command gateway_command();
Command queue_command();
Command route_command();
Command status_command();
Command bench_gateway_command();

}  // namespace troupe::cli
