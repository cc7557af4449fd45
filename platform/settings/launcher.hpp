// Reads a process's rank, the job's size and the address of rank 0 from the environment variables that a
// launcher sets (torchrun, mpirun, srun and others).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/settings/settings.hpp"

namespace troupe {

inline constexpr int max_ranks = 1 << 20;

/// The address of the root: the rendezvous service that rank 0 runs and that all ranks contact to join the
/// job. `local_name`, an abstract Unix socket, is tried first, and then `hosts` at the TCP `port`.
struct RootAddress {
  std::string local_name;
  std::vector<std::string> hosts;
  std::uint16_t port = 0;

  // The remaining fields are set only if Troupe derived the address from a launcher's variables or a rank
  // table.

  /// An id, such as the launcher's job id, that tells this job's root from another job's at the same address.
  /// Empty matches every job.
  std::string job{};
  /// If `port` is in use, rank 0 listens on the first of these that is free, so the other ranks try them too.
  std::vector<std::uint16_t> spare_ports{};
  /// Further hosts to try, for launchers such as Slurm that do not say for certain where rank 0 runs.
  std::vector<std::string> other_hosts{};
  /// The launcher gave the host as "localhost", but may give ranks on other hosts a real name for it, as
  /// Kubeflow does. The root must then accept connections from beyond loopback.
  bool has_other_names = false;
  /// Set if `hosts` is only Troupe's guess: advice for the error message in case no such host exists. Joining
  /// then fails early, instead of waiting until its timeout for the name to resolve.
  std::string remedy{};
};

/// A process's place in its job.
struct Placement {
  int rank = 0;
  int size = 1;
  /// Empty for a job of one rank.
  RootAddress root;
};

/// Detects the launcher and reads its variables. Without a launcher, the process is a job of one rank. If
/// `needs_root` is false, `root` is left empty. Throws an error that names any variable that is missing or
/// invalid.
Placement read_placement(const Environment& environment = process_environment, bool needs_root = true);

/// Call this when the process is about to run as a job of one rank. Returns a warning if some launcher's
/// variables describe several processes, which suggests a mistake.
std::optional<std::string> warning_for_running_alone(const Environment& environment = process_environment);

/// Returns the address at which a running job admits new processes when it grows: `given` if it is not empty,
/// otherwise TROUPE_ROOT, otherwise the address that the launcher's variables give. Throws if there is none.
RootAddress read_grow_root(std::string_view given, const Environment& environment = process_environment);

/// Parses "HOST:PORT", "[IPV6]:PORT", or "@NAME" for an abstract Unix socket. For anything else, throws an
/// error that names `source`, the variable or option that held the text.
RootAddress parse_root(std::string_view text, std::string_view source = "TROUPE_ROOT");

/// Formats the address for messages.
std::string describe(const RootAddress& root);

}  // namespace troupe
