// The secret with which a job's ranks meet. A job that listens beyond its host always has one.
#pragma once

#include <optional>
#include <string>

#include "platform/settings/launcher.hpp"

namespace troupe {

struct JobSecret {
  /// Empty for none, which admits only processes of the same user.
  std::string text;
  /// The file that it came from, if it is the user's default secret.
  std::string path{};
};

/// Whether the root listens on every address. A host's own name often resolves to loopback there and to a
/// real address elsewhere, so only an address that is loopback for everyone keeps it off the network.
bool listens_beyond_host(const RootAddress& root);

/// The secret that is set or else, for a root that listens beyond its host, the user's default one. That is
/// random, and is made on first use. If it cannot be had, this keeps `root` on loopback where that may be
/// enough, and otherwise throws.
JobSecret secret_for(RootAddress& root, const Settings& settings);

/// Empty if it has not been made.
std::optional<JobSecret> find_default_secret();

/// A sentence on how to give all ranks the same secret.
std::string secret_sharing_advice(const JobSecret& secret);

/// What ends of a connection claim as their job, so that they can tell another job's root from a wrong
/// secret.
std::uint64_t job_digest(const RootAddress& root);

}  // namespace troupe
