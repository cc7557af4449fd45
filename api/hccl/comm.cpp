// The C calls that create, query and destroy a communicator.
#include "comm.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <troupe/error.hpp>

#include "group.hpp"

namespace troupe::hccl {
namespace {

constexpr std::uint32_t max_ranks = 65536;

void write_root_info(HcclRootInfo& info, const Settings& settings, bool one_host = false) {
  const std::string invitation = RootInfo::create(root_address(one_host), settings.join_options()).text();
  if (invitation.size() >= sizeof(info.internal))
    throw HcclError(HCCL_E_UNAVAIL, "this host has too many addresses to offer. Set HCCL_SOCKET_IFNAME");
  info = {};
  invitation.copy(info.internal, invitation.size());
}

RootInfo read_root_info(const HcclRootInfo& info) {
  try {
    return RootInfo::from_text({info.internal, strnlen(info.internal, sizeof(info.internal))});
  } catch (const Error&) {
    throw_invalid("rootInfo is not what HcclGetRootInfo gave");
  }
}

// The common part of the calls that create a communicator. `join` takes the settings, and returns the joined
// `Communicator`.
template <class Join>
void init(const HcclCommConfig* config, const std::string& default_name, HcclComm* result, const Join& join) {
  *required(result, "the place for the communicator") = nullptr;
  Settings settings(config);
  if (settings.name.empty()) settings.name = default_name.substr(0, COMM_NAME_MAX_LENGTH - 1);
  run_blocking([=, device = current_device()] { *result = Comm::adopt(join(settings), settings, device); });
}

void init_from_root(std::uint32_t size, const HcclRootInfo* info, std::uint32_t rank,
                    const HcclCommConfig* config, HcclComm* result) {
  const RootInfo root = read_root_info(*required(info, "rootInfo"));
  check_range("nRanks", size, 1, max_ranks);
  check_range("rank", rank, 0, size - 1);
  // The default name uses only part of a hash of the root info, because names get printed and the root info
  // holds the job's key.
  init(config, concat("group_", std::hash<std::string>()(root.text()) >> 32), result,
       [=](const Settings& settings) {
         return Communicator::from_root_info(root, static_cast<int>(rank), static_cast<int>(size),
                                             settings.join_options());
       });
}

void init_from_table(const char* file, std::uint32_t rank, const HcclCommConfig* config, HcclComm* result) {
  const std::string path = required(file, "clusterInfo");
  check_range("rank", rank, 0, max_ranks - 1);
  if (access(file, R_OK) != 0) {
    const std::string why = std::generic_category().message(errno);
    throw HcclError(HCCL_E_OPEN_FILE_FAILURE, concat("rank table ", path, ": ", why));
  }
  init(config, "hccl_world_group", result, [=](const Settings& settings) {
    return Communicator::from_rank_table(path, static_cast<int>(rank), settings.join_options());
  });
}

// Joins a sub-communicator as a new job. `split` would not do, since only the members call, and they may have
// settings of their own. The members first tell their rank 0 which host they are on, so that a job on one
// host does not listen on the network.
Communicator join_sub_communicator(Comm& parent, const std::vector<int>& members, int rank, std::uint64_t id,
                                   const Settings& settings) {
  const int own_tag = tag::sub_communicators + static_cast<int>(id % tag::range);
  const CallOptions options{.timeout = settings.connect_timeout};
  const auto receive_from = [&](View message, int member) {
    try {
      parent.world.recv(message, member, own_tag, options).get();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::timeout) throw;
      throw HcclError(HCCL_E_TIMEOUT,
                      concat("rank ", member, " did not answer for subCommId ", id,
                             ". Every member must call with it, within HCCL_CONNECT_TIMEOUT"));
    }
  };
  HcclRootInfo info{};
  const std::array own_host{host_fingerprint()};
  if (rank == 0) {
    bool one_host = true;
    for (const int member : std::span(members).subspan(1)) {
      auto host = own_host;
      receive_from(host, member);
      one_host = one_host && host == own_host;
    }
    write_root_info(info, settings, one_host);
    for (const int member : std::span(members).subspan(1))
      parent.world.send(info.internal, member, own_tag, options).get();
  } else {
    parent.world.send(own_host, members[0], own_tag, options).get();
    receive_from(info.internal, members[0]);
  }
  return Communicator::from_root_info(read_root_info(info), rank, static_cast<int>(members.size()),
                                      settings.join_options());
}

}  // namespace

Comm::Comm(Communicator joined, Settings chosen, int own_device)
    : world(std::move(joined)),
      settings(std::move(chosen)),
      rank(world.rank()),
      size(world.size()),
      device(own_device) {}

// The deleter only signals that the last reference is gone. `destroy` then deletes the communicator, on the
// thread that called HcclCommDestroy.
HcclComm Comm::adopt(Communicator world, Settings settings, int device) {
  const auto unused = std::make_shared<std::promise<void>>();
  std::unique_ptr<Comm> comm(new Comm(std::move(world), std::move(settings), device));
  comm->unused_ = unused->get_future();
  const std::uint64_t handle = comm->handle_;
  return as_pointer(handles<Comm>().add({comm.release(), [unused](Comm*) { unused->set_value(); }}, handle));
}

std::shared_ptr<Comm> Comm::find(HcclComm comm) { return handles<Comm>().find(as_number(comm), "comm"); }

// This avoids `close`, which would wait for a late peer, and fail that peer after the join's timeout.
void Comm::destroy(HcclComm handle) {
  const std::unique_ptr<Comm> comm(handles<Comm>().take(as_number(handle), "comm").get());
  comm->unused_.wait();
  comm->resources_ = nullptr;
}

int Comm::checked_rank(const char* name, std::uint32_t value) const {
  check_range(name, value, 0, size - 1);
  return static_cast<int>(value);
}

std::shared_ptr<StartOrder> Comm::next_start_order(const std::set<Sequence>& sequences) {
  const std::scoped_lock lock(mutex_);
  return std::make_shared<StartOrder>(latest_starts_, sequences);
}

void Comm::check() {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw HcclError(*failure_);
}

void Comm::fail_skipped(const char* call) noexcept {
  // The exception is dropped here. The communicator stores it, and the stream reports the earlier failure
  // that stopped it.
  std::exception_ptr unreported;
  keep_first_error(unreported, [&] {
    run_or_fail(call, [] {
      throw HcclError(HCCL_E_RUNTIME,
                      "a call was skipped, because its stream had stopped on an earlier failure");
    });
  });
}

void Comm::fail(const char* call) {
  const HcclError cause = current_error("HCCL_EXEC_TIMEOUT");
  std::unique_lock lock(mutex_);
  if (!failure_)
    failure_ = HcclError(cause.code, concat(cause.what(), " (in ", call, " on rank ", rank, ")"));
  lock.unlock();
  world.abort();
  throw HcclError(*failure_);
}

}  // namespace troupe::hccl

using namespace troupe;
using namespace troupe::hccl;

HcclResult HcclGetRootInfo(HcclRootInfo* info) {
  return guarded(__func__, [&] { write_root_info(*required(info, "rootInfo"), Settings(nullptr)); });
}

HcclResult HcclCommInitRootInfo(uint32_t size, const HcclRootInfo* info, uint32_t rank, HcclComm* comm) {
  return guarded(__func__, [&] { init_from_root(size, info, rank, nullptr, comm); });
}

HcclResult HcclCommInitRootInfoConfig(uint32_t size, const HcclRootInfo* info, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm) {
  return guarded(__func__, [&] { init_from_root(size, info, rank, required(config, "config"), comm); });
}

HcclResult HcclCommInitClusterInfo(const char* file, uint32_t rank, HcclComm* comm) {
  return guarded(__func__, [&] { init_from_table(file, rank, nullptr, comm); });
}

HcclResult HcclCommInitClusterInfoConfig(const char* file, uint32_t rank, HcclCommConfig* config,
                                         HcclComm* comm) {
  return guarded(__func__, [&] { init_from_table(file, rank, required(config, "config"), comm); });
}

HcclResult HcclCommInitAll(uint32_t size, int32_t* devices, HcclComm* comms) {
  return guarded(__func__, [&] {
    required(devices, "devices");
    required(comms, "comms");
    check_range("ndev", size, 1, max_ranks);
    std::set<int> seen;
    for (uint32_t rank = 0; rank < size; ++rank) {
      if (!seen.insert(checked_device(devices[rank])).second)
        throw_invalid("devices has ", devices[rank], " twice");
    }
    Settings settings(nullptr);
    settings.name = concat("group_", new_handle());
    std::vector<Communicator> ranks =
        Communicator::in_process(static_cast<int>(size), settings.join_options());
    for (uint32_t rank = 0; rank < size; ++rank)
      comms[rank] = Comm::adopt(std::move(ranks[rank]), settings, devices[rank]);
  });
}

HcclResult HcclCreateSubCommConfig(HcclComm* comm, uint32_t size, uint32_t* ranks, uint64_t id, uint32_t rank,
                                   HcclCommConfig* config, HcclComm* result) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Comm> parent = Comm::find(*required(comm, "comm"));
    required(result, "subComm");
    if (ranks == nullptr && id == UINT32_MAX) {
      *result = nullptr;
      return;
    }
    required(ranks, "rankIds");
    check_range("rankNum", size, 1, parent->size);
    check_range("subCommRankId", rank, 0, size - 1);
    std::vector<int> members(size);
    std::transform(ranks, ranks + size, members.begin(),
                   [&](uint32_t member) { return parent->checked_rank("one of rankIds", member); });
    if (std::set(members.begin(), members.end()).size() < size) throw_invalid("rankIds has a rank twice");
    if (members[rank] != parent->rank)
      throw_invalid("rankIds[subCommRankId] is ", members[rank], ", but this is rank ", parent->rank);
    init(required(config, "config"), concat(parent->settings.name, "_sub_", id), result,
         [=](const Settings& settings) {
           return join_sub_communicator(*parent, members, static_cast<int>(rank), id, settings);
         });
  });
}

HcclResult HcclCommDestroy(HcclComm comm) {
  return guarded(__func__, [&] {
    Comm::find(comm);
    run_blocking([comm] { Comm::destroy(comm); });
  });
}

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* size) {
  return guarded(__func__, [&] { *required(size, "rankSize") = Comm::find(comm)->size; });
}

HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank) {
  return guarded(__func__, [&] { *required(rank, "rank") = Comm::find(comm)->rank; });
}

HcclResult HcclGetCommName(HcclComm comm, char* name) {
  return guarded(__func__, [&] {
    const std::string own = Comm::find(comm)->settings.name;
    std::memcpy(required(name, "commName"), own.c_str(), own.size() + 1);
  });
}

HcclResult HcclCommGetHandleWithName(const char* name, HcclComm* comm) {
  return guarded(__func__, [&] {
    required(name, "commName");
    required(comm, "comm");
    const auto named = handles<Comm>().select([&](const Comm& each) { return each.settings.name == name; });
    if (named.empty()) throw HcclError(HCCL_E_NOT_FOUND, concat("no communicator is called \"", name, "\""));
    const auto here =
        std::ranges::find(named, current_device(), [](const auto& each) { return each.second->device; });
    *comm = as_pointer((here == named.end() ? named.begin() : here)->first);
  });
}

HcclResult HcclGetCommAsyncError(HcclComm handle, HcclResult* error) {
  return guarded(__func__, [&, call = __func__] {
    const std::shared_ptr<Comm> comm = Comm::find(handle);
    required(error, "asyncError");
    // The rank sends itself a message, to reveal a failure that no call has seen yet, such as a peer's death.
    const auto probe = [&] {
      comm->world.batch({Recv{{}, comm->rank, tag::probe}, Send{{}, comm->rank, tag::probe}}).get();
    };
    *error = guarded(call, [&] { comm->run_or_fail(call, probe); });
  });
}
