// Decides which secret a job's ranks must know in order to join the job. The ranks meet at the "root", a
// rendezvous server that rank 0 runs. If the user has set a secret (TROUPE_SECRET), that one is used.
// Otherwise a root that listens on loopback only needs none, and a root that other hosts can reach uses the
// user's "default secret": a random text that Troupe keeps in a file in the user's configuration folder.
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

/// Whether the root listens on every network address. It does unless its address is a Unix socket, a numeric
/// loopback address, or "localhost". Even "localhost" counts if `root.has_other_names` is set, which means
/// that ranks on other hosts may know this host by another name. Any other host name counts, even if it
/// resolves to loopback here, because other hosts often resolve the same name to a real address.
bool listens_beyond_host(const RootAddress& root);

/// Returns the secret for a job that meets at `root`, and creates the default secret's file on first use.
/// Throws if that file is needed and can be neither read nor created. But if the root is "localhost" with
/// `has_other_names` set, the job is probably on one host: this then warns, clears that flag so that the root
/// listens on loopback only, and returns no secret.
JobSecret secret_for(RootAddress& root, const Settings& settings);

/// Reads the default secret, or returns nothing if its file does not exist.
std::optional<JobSecret> find_default_secret();

/// A sentence for error messages, on how to give all ranks the same secret.
std::string secret_sharing_advice(const JobSecret& secret);

/// A hash of the job's name, or 0 if it has none. Both ends send it when they authenticate, so that a rank
/// can tell two failures apart: reaching another job's root, and reaching the right root with the wrong
/// secret.
std::uint64_t job_digest(const RootAddress& root);

}  // namespace troupe
