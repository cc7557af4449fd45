// Decides which secret a job's ranks must know in order to join. It is the one that the user has set or else,
// for a job that listens beyond its host, the user's default secret: a random text in a file of the
// configuration folder. The root is the rendezvous server at which the ranks meet.
#pragma once

#include <optional>
#include <string>

#include "platform/settings/launcher.hpp"

namespace troupe {

struct JobSecret {
  /// Empty if there is no secret. Processes of other users on this host are then refused.
  std::string text;
  /// The default secret's file. Empty if the secret did not come from there.
  std::string path{};
};

/// Whether the root listens on every network address. Only an address that is loopback for everyone keeps it
/// off the network, since a host's own name often resolves to loopback there and to a real address elsewhere.
bool listens_beyond_host(const RootAddress& root);

/// Returns the secret for a job that meets at `root`, and creates the default secret's file on first use. If
/// that file is needed and cannot be had, this throws. The exception is a root at localhost, which is changed
/// to listen on loopback only, with a warning.
JobSecret secret_for(RootAddress& root, const Settings& settings);

/// Reads the default secret, or returns nothing if its file does not exist.
std::optional<JobSecret> find_default_secret();

/// A sentence for error messages, on how to give all ranks the same secret.
std::string secret_sharing_advice(const JobSecret& secret);

/// A hash of the job's name, or 0 if it has none. Both ends of a handshake state it, so that a rank can tell
/// another job's root from its own root with a wrong secret.
std::uint64_t job_digest(const RootAddress& root);

}  // namespace troupe
