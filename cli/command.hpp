// A subcommand, described as data so that only main.cpp compiles CLI11.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace troupe::cli {

using Words = std::vector<std::string>;

struct Option {
  /// As CLI11 spells them: "-n,--ranks", or a bare word for a positional argument.
  std::string names;
  /// What the help calls the value. Empty for a switch.
  std::string value;
  std::string help;
  /// Throws an invalid_argument error that names the option, if the value is bad.
  std::function<void(const std::string&)> take;
  bool required = false;
};

struct Invocation {
  /// The whole command line, after this program's name.
  Words arguments;
  /// What follows the options of a command that takes a program.
  Words program;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  /// Gives the exit status.
  std::function<int(const Invocation&)> run;
  bool takes_program = false;
};

Command run_command();
Command bench_command();
Command plan_command();
Command tune_command();
Command info_command();

}  // namespace troupe::cli
