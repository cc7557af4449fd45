#include "platform/settings/launcher.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <troupe/error.hpp>

#include "messages/hash.hpp"
#include "platform/text/address_text.hpp"
#include "platform/text/quantity.hpp"
#include "platform/text/slurm_host_list.hpp"

namespace troupe {
namespace {

constexpr int max_port = 65535;
constexpr std::size_t max_local_name_length = 100;

[[noreturn]] void refuse(const std::string& why) { throw Error(ErrorCode::invalid_argument, why); }

RootAddress local_root(std::string_view launcher, std::string_view job) {
  std::string name = fmt::format("troupe-{}-{}-", geteuid(), launcher);
  // If the launcher's job id is too long, keep its end, which is the part that differs between jobs.
  name += job.substr(job.size() - std::min(job.size(), max_local_name_length - name.size()));
  return {name, {}, 0};
}

// Returns a port below the kernel's ephemeral range. The ports are spread out so that jobs on one node seldom
// collide.
std::uint16_t derived_port(std::uint64_t seed) { return static_cast<std::uint16_t>(20000 + seed % 12000); }

RootAddress network_root(std::string host, std::uint16_t port, std::string job) {
  return {.local_name = "",
          .hosts = {std::move(host)},
          .port = port,
          .job = std::move(job),
          .spare_ports = {derived_port(mix64(port)), derived_port(mix64(port + golden_gamma))}};
}

bool all_local(const Environment& environment, const char* local_size_name, int size) {
  const auto local_size = environment(local_size_name);
  return local_size && parse_int(local_size_name, *local_size, 1, max_ranks) == size;
}

[[noreturn]] void refuse_without_root(std::string_view flag) {
  refuse(fmt::format("mpirun does not say where rank 0 runs. Add `{}`, with rank 0's host and a free port",
                     flag));
}

RootAddress torch_root(const Environment& environment, int size) {
  const auto host = environment("MASTER_ADDR");
  const auto store_port = environment("MASTER_PORT");
  if (!host || !store_port) {
    refuse(
        "RANK and WORLD_SIZE are set, but not TROUPE_ROOT. Set it on every rank to HOST:PORT, with rank 0's "
        "host and a free port");
  }
  const int port = parse_int("MASTER_PORT", *store_port, 1, max_port);
  if (all_local(environment, "LOCAL_WORLD_SIZE", size)) {
    return local_root("torch",
                      fmt::format("{}-{}", port, environment("TORCHELASTIC_RESTART_COUNT").value_or("0")));
  }
  // PyTorch's own store already listens on MASTER_PORT, so use the port next to it.
  RootAddress root = network_root(*host, static_cast<std::uint16_t>(port < max_port ? port + 1 : port - 1),
                                  fmt::format("torch-{}", port));
  // Kubeflow sets MASTER_ADDR to "localhost" on rank 0, and to the name of rank 0's service on the other
  // ranks.
  root.has_other_names = *host == "localhost";
  return root;
}

RootAddress open_mpi_root(const Environment& environment, int size) {
  auto job = environment("PMIX_NAMESPACE");
  if (!job) job = environment("OMPI_MCA_ess_base_jobid");
  if (!job || !all_local(environment, "OMPI_COMM_WORLD_LOCAL_SIZE", size)) {
    refuse_without_root("-x TROUPE_ROOT=HOST:PORT");
  }
  return local_root("ompi", *job);
}

// MPICH's launchers give the job no id. One process creates the PMI sockets of all local ranks, so its pid
// serves as one.
RootAddress local_pmi_root(const Environment& environment, int /*size*/) {
  const int socket = parse_int("PMI_FD", environment("PMI_FD").value_or("-1"), -1, max_ranks);
  ucred creator{};
  socklen_t length = sizeof creator;
  const bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &creator, &length) == 0 && creator.pid > 0;
  return local_root("hydra", std::to_string(known ? creator.pid : getppid()));
}

RootAddress hydra_root(const Environment& environment, int size) {
  if (!all_local(environment, "MPI_LOCALNRANKS", size)) refuse_without_root("-genv TROUPE_ROOT HOST:PORT");
  return local_pmi_root(environment, size);
}

RootAddress slurm_root(const Environment& environment, int /*size*/) {
  constexpr int max_id = std::numeric_limits<int>::max();
  const int job = parse_int("SLURM_JOB_ID", environment("SLURM_JOB_ID").value_or(""), 0, max_id);
  const int step = parse_int("SLURM_STEP_ID", environment("SLURM_STEP_ID").value_or("0"), 0, max_id);
  const std::string name = fmt::format("{}.{}", job, step);
  if (environment("SLURM_STEP_NUM_NODES") == "1") return local_root("slurm", name);
  const auto list = environment("SLURM_STEP_NODELIST");
  if (!list) refuse("srun did not set SLURM_STEP_NODELIST. Set TROUPE_ROOT=HOST:PORT, with rank 0's host");
  const std::vector<std::string> nodes = expand_host_list("SLURM_STEP_NODELIST", *list);
  RootAddress root =
      network_root(nodes.front(), derived_port(std::int64_t{job} * 61 + step), "slurm-" + name);
  // srun's own address helps if node names do not resolve, because a batch script runs srun on the job's
  // first node.
  if (const auto address = environment("SLURM_LAUNCH_NODE_IPADDR")) root.other_hosts.push_back(*address);
  // Heterogeneous steps and --distribution=arbitrary may put task 0 on any node of the sorted list.
  root.other_hosts.insert(root.other_hosts.end(), nodes.begin() + 1, nodes.end());
  root.remedy =
      "Slurm's name for a node need not be its host name. Set TROUPE_ROOT=HOST:PORT on every rank, with an "
      "address of the node that has task 0";
  return root;
}

// Finds the root for launchers that give only the rank and the size.
RootAddress other_root(const Environment& environment, int size) {
  // srun sets the PMI variables as well as its own.
  if (environment("SLURM_STEP_NUM_TASKS") == std::to_string(size)) return slurm_root(environment, size);
  // These two variables indicate MPICH's gforker, which starts all ranks on the local host.
  if (environment("PMI_FD") && environment("MPI_UNIVERSE_SIZE")) return local_pmi_root(environment, size);
  refuse(fmt::format(
      "this process is one of {} that a launcher started, but the launcher does not say where "
      "rank 0 runs. Set TROUPE_ROOT on every rank to HOST:PORT, with rank 0's host and a free port",
      size));
}

// The names of the variables that one launcher sets, and how to find rank 0 under that launcher.
struct Launcher {
  const char* marker;  // set by this launcher alone
  const char* rank;
  const char* size;
  RootAddress (*root)(const Environment&, int size);
};

// The first match wins, and each launcher may run inside a later one, as torchrun does inside srun. The rank
// variable alone cannot identify a launcher: a Slurm batch script also has SLURM_PROCID, and several
// launchers set PMI_RANK. That is why each has a marker variable.
constexpr std::array launchers{
    Launcher{"RANK", "RANK", "WORLD_SIZE", torch_root},
    Launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", open_mpi_root},
    Launcher{"MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", hydra_root},
    Launcher{"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", other_root},
    Launcher{"JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", other_root},
    Launcher{"FLUX_TASK_RANK", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", other_root},
    Launcher{"PMI_SIZE", "PMI_RANK", "PMI_SIZE", other_root},
    Launcher{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", slurm_root},
};

// Each of these shows that a launcher started this process, without giving both its rank and the job's size.
constexpr std::array markers_without_size{"OMPI_COMM_WORLD_SIZE", "PMI_RANK",   "PMI_ID", "PMIX_RANK",
                                          "PALS_RANKID",          "ALPS_APP_PE"};

constexpr std::string_view describe_by_hand =
    "Set RANK, WORLD_SIZE and TROUPE_ROOT on every rank, or RANK=0 and WORLD_SIZE=1 for a process that runs "
    "alone";

Placement place(const Launcher& launcher, const Environment& environment, bool needs_root) {
  const auto required = [&](const char* name) {
    const auto value = environment(name);
    if (!value) refuse(fmt::format("{} is set, but {} is not. {}", launcher.marker, name, describe_by_hand));
    return *value;
  };
  const int size = parse_int(launcher.size, required(launcher.size), 1, max_ranks);
  const int rank = parse_int(launcher.rank, required(launcher.rank), 0, size - 1);
  if (size == 1 || !needs_root) return {rank, size, {}};
  const auto root = environment("TROUPE_ROOT");
  return {rank, size, root ? parse_root(*root) : launcher.root(environment, size)};
}

}  // namespace

Placement read_placement(const Environment& environment, bool needs_root) {
  for (const Launcher& launcher : launchers) {
    if (environment(launcher.marker)) return place(launcher, environment, needs_root);
  }
  for (const char* stray : {"WORLD_SIZE", "TROUPE_ROOT"}) {
    if (environment(stray)) refuse(fmt::format("{} is set, but RANK is not", stray));
  }
  for (const char* marker : markers_without_size) {
    if (environment(marker)) {
      refuse(fmt::format(
          "{} is set, but the launcher does not give both this process's rank and the job's size. {}", marker,
          describe_by_hand));
    }
  }
  return {};
}

std::optional<std::string> warning_for_running_alone(const Environment& environment) {
  std::vector<const char*> sizes{"SLURM_NTASKS"};
  for (const Launcher& launcher : launchers) sizes.push_back(launcher.size);
  for (const char* name : sizes) {
    const int size = parse_number<int>(environment(name).value_or("")).value_or(1);
    if (size <= 1) continue;
    const char* const cause = environment("RANK")
                                  ? "as RANK and WORLD_SIZE say"
                                  : "because srun did not start it, or another launcher started it alone";
    return fmt::format("{} is {}, but this process is a job of one rank, {}", name, size, cause);
  }
  return std::nullopt;
}

RootAddress read_grow_root(std::string_view given, const Environment& environment) {
  if (!given.empty()) return parse_root(given, "root");
  if (const auto root = environment("TROUPE_ROOT")) return parse_root(*root);
  const Placement placement = read_placement(environment);
  if (placement.size == 1) {
    refuse("nothing says where a job and its newcomers meet. Give both the same root, or TROUPE_ROOT");
  }
  return placement.root;
}

RootAddress parse_root(std::string_view text, std::string_view source) {
  if (text.starts_with('@') && text.size() > 1 && text.size() <= max_local_name_length + 1) {
    return {std::string(text.substr(1)), {}, 0};
  }
  const auto [host, port_text, bracketed] = AddressText(text);
  if (host.empty() || host.find_first_of(bracketed ? "[]" : "[]:@") != std::string_view::npos) {
    refuse(fmt::format("{} is \"{}\", but must be HOST:PORT, [IPV6]:PORT, or @NAME of at most {} characters",
                       source, text, max_local_name_length));
  }
  const int port = parse_int(fmt::format("the port in {}", source), port_text, 1, max_port);
  return {"", {std::string(host)}, static_cast<std::uint16_t>(port)};
}

std::string describe(const RootAddress& root) {
  if (root.hosts.empty()) return "@" + root.local_name;
  return fmt::format("{} port {}", fmt::join(root.hosts, " or "), root.port);
}

}  // namespace troupe
