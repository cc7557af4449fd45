// `troupe queue`: the parent of the `put`, `get` and `work` commands, which are in queue/.
#include "cli/queue/commands.hpp"

namespace troupe::cli {

Command queue_command() {
  return {
      .name = "queue",
      .summary = "Put messages into a gateway's queue, get them out, or run a command for each",
      .subcommands = {put_command(), get_command(), work_command()},
  };
}

}  // namespace troupe::cli
