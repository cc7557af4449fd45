// The factory functions of Communicator, each of which joins a job in a different way.
#include "api/communicator/joining.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <thread>

#include "api/communicator/engine_lease.hpp"
#include "api/communicator/member.hpp"
#include "messages/wire.hpp"
#include "platform/machine/rank_table.hpp"
#include "platform/os/system.hpp"
#include "transport/sockets/interfaces.hpp"

namespace troupe {
namespace {

// Only rank 0's configuration is used, but every rank checks its own, so that a mistake stops them all at
// once.
SelectionConfig checked_selection_config(const Settings& settings) {
  SelectionConfig config = read_selection_config();
  Preferences::of(config, settings.strict, "");
  return config;
}

Communicator join_everyone(const std::shared_ptr<Engine>& engine, std::uint64_t id,
                           const JoinRequest& join_request, const Settings& settings, const Roster& roster) {
  const auto job = std::make_shared<JoinedJob>(engine, join_request, settings, roster);
  return detail::Member::join(job, id, join_request.placement.rank, job->everyone(), settings.timeout);
}

// Whether a job may use an earlier job's engine, and let later jobs use its own.
enum class Sharing : std::uint8_t { on, off };

Communicator join(JoinRequest join_request, const Settings& settings, const SelectionConfig& config,
                  Sharing sharing = Sharing::on) {
  if (join_request.placement.rank == 0) join_request.selection = encode(config);
  return with_troupe_errors([&] {
    std::optional<detail::EngineLease> lease;
    if (sharing == Sharing::on) join_request.sharing = &lease.emplace(settings);
    const std::shared_ptr<Engine> own = Engine::join(join_request, settings);
    if (lease && !own) {
      Communicator joined =
          join_everyone(lease->engine(), lease->communicator(), join_request, settings, lease->roster());
      lease->keep();
      return joined;
    }
    lease.reset();
    if (sharing == Sharing::on) detail::make_shareable(own);
    return join_everyone(own, first_communicator, join_request, settings, own->network().roster());
  });
}

JoinRequest join_request_for(const Invitation& invitation, int rank, int size) {
  return {{rank, size, {invitation.local_name, invitation.hosts, invitation.port}}, invitation.key};
}

// The failure of the root or of any rank in `in_process`. Until the ranks have met, this is the only way in
// which they can tell each other to stop waiting.
class SharedFailure {
 public:
  void note(const Error& error) {
    const std::scoped_lock lock(mutex_);
    // A lack of resources is the likely cause of the other ranks' errors, so it replaces them.
    if (!error_ || error.code() == ErrorCode::system) error_ = error;
  }

  template <class Attempt>
  void guard(Attempt attempt) {
    try {
      attempt();
    } catch (...) {
      note(as_error(std::current_exception()));
    }
  }

  void throw_if_any() {
    const std::scoped_lock lock(mutex_);
    if (error_) throw Error(*error_);
  }

 private:
  std::mutex mutex_;
  std::optional<Error> error_;
};

void check_range(std::string_view argument, int value, int min, int max) {
  if (value >= min && value <= max) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} is {}, but must be from {} to {}", argument, value, min, max));
}

RankTable read_table(const std::string& path, int rank) {
  RankTable table = read_rank_table(path);
  if (rank != 0) return table;
  for (const std::string& warning : table.warnings) log(LogLevel::warn, warning);
  return table;
}

RootAddress root_of(const RankTable& table, const std::string& path, int rank) {
  if (const auto given = process_environment("TROUPE_ROOT")) return parse_root(*given);
  if (table.topology.hosts() == 1) {
    const std::size_t file = std::hash<std::string>()(std::filesystem::canonical(path));
    return {fmt::format("troupe-{}-table-{:x}", geteuid(), file), {}, 0};
  }
  if (!table.root_host.empty()) return {"", {table.root_host}, table.root_port};
  RootAddress root{"", table.guessed_root_hosts, table.root_port};
  root.remedy = fmt::format(
      "rank table {} has no host_ip for rank 0, and a device's address is usually that of its own NIC. Add a "
      "host_ip, or set TROUPE_ROOT",
      path);
  if (root.hosts.empty() || (rank == 0 && std::ranges::none_of(root.hosts, names_this_host)))
    throw Error(ErrorCode::invalid_argument, "nothing gives an address of rank 0's host: " + root.remedy);
  return root;
}

}  // namespace

Communicator detail::join_invited(JoinRequest join_request, const Settings& settings) {
  return join(std::move(join_request), settings, checked_selection_config(settings));
}

Communicator Communicator::from_env(const JoinOptions& options) {
  const Settings settings = apply_settings(options);
  const Placement placement = read_placement(process_environment, needs_root(settings));
  if (const auto remark = placement.size == 1 ? warning_for_running_alone() : std::nullopt)
    warn_unless_repeated(*remark);
  SelectionConfig config = checked_selection_config(settings);
  if (const auto path = process_environment("TROUPE_RANK_TABLE")) {
    config.topology = read_table(*path, placement.rank).topology;
    if (config.topology->ranks() != placement.size) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("rank table {}: it has {} ranks, but the job has {}", *path,
                              config.topology->ranks(), placement.size));
    }
  }
  return join({placement, ""}, settings, config);
}

Communicator Communicator::from_rank_table(const std::string& path, int rank, const JoinOptions& options) {
  const Settings settings = apply_settings(options);
  SelectionConfig config = checked_selection_config(settings);
  const RankTable table = read_table(path, rank);
  const int size = table.topology.ranks();
  check_range("from_rank_table: rank", rank, 0, size - 1);
  config.topology = table.topology;
  const RootAddress root =
      with_troupe_errors([&] { return needs_root(settings) ? root_of(table, path, rank) : RootAddress(); });
  return join({{rank, size, root}, ""}, settings, config);
}

Communicator Communicator::from_root_info(const RootInfo& root, int rank, int size,
                                          const JoinOptions& options) {
  check_range("from_root_info: size", size, 1, max_ranks);
  check_range("from_root_info: rank", rank, 0, size - 1);
  return detail::join_invited(join_request_for(decode_invitation(root.text()), rank, size),
                              apply_settings(options));
}

std::vector<Communicator> Communicator::in_process(int size, const JoinOptions& options) {
  constexpr int max_threads = 1024;
  check_range("in_process: size", size, 1, max_threads);
  const Settings settings = apply_settings(options);
  const SelectionConfig config = checked_selection_config(settings);
  const auto failure = std::make_shared<SharedFailure>();
  const Invitation invitation = needs_root(settings)
                                    ? invite({}, settings, std::bind_front(&SharedFailure::note, failure))
                                    : Invitation();
  std::vector<std::optional<Communicator>> joined(size);
  const auto join_as = [&](int rank) {
    JoinRequest join_request = join_request_for(invitation, rank, size);
    join_request.check = [&] { failure->throw_if_any(); };
    failure->guard([&] { joined[rank] = join(join_request, settings, config, Sharing::off); });
  };
  std::vector<std::jthread> threads;
  failure->guard([&] {
    for (int rank = 0; rank < size; ++rank) threads.emplace_back(join_as, rank);
  });
  threads.clear();
  failure->throw_if_any();
  std::vector<Communicator> ranks;
  ranks.reserve(size);
  for (std::optional<Communicator>& rank : joined) ranks.push_back(*std::move(rank));
  return ranks;
}

}  // namespace troupe
