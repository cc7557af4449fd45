// Starting and ending the library's use in a process.
#include <cerrno>
#include <cstdlib>
#include <thread>

#include "communicators/leaving.hpp"
#include "environment/functions.hpp"
#include "environment/state.hpp"
#include "errors/report.hpp"
#include "info/info.hpp"
#include "requests/freed_requests.hpp"

namespace troupe::mpi {
namespace {

std::thread::id main_thread;

JoinOptions join_options() {
  // The standard lets a program have any number of sends under way, and lets a rank be late by any time.
  // Programs also rely on MPICH's buffering of any number of small messages.
  JoinOptions options{.max_waiting_sends = std::size_t{1} << 24,
                      .small_message_buffer = std::size_t{256} << 20};
  const char* const timeout = std::getenv("TROUPE_TIMEOUT");
  if (timeout == nullptr || *timeout == '\0') options.timeout = never;
  return options;
}

void add_predefined_comm(MPI_Comm handle, const char* name, Communicator engine) {
  auto comm = std::make_unique<Comm>();
  comm->attach(std::move(engine));
  comm->label = name;
  Handles<Comm>::add_predefined(handle, std::move(comm));
}

template <class Visit>
void for_each_comm(Visit visit) {
  // Visiting one communicator may destroy another.
  std::vector<std::shared_ptr<Comm>> comms;
  Handles<Comm>::for_each([&](Comm& comm) { comms.push_back(retain(comm)); });
  for (const MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    comms.push_back(retain(Handles<Comm>::get(handle)));
  for (const auto& comm : comms) visit(*comm);
}

}  // namespace

void init(int* argc, char*** argv) {
  int provided = 0;
  init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

void init_thread(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  if (process.is_initialized) fail(MPI_ERR_OTHER, "MPI has already been initialized in this process");
  Communicator world = Communicator::from_env(join_options());
  process.rank = world.rank();
  *provided = process.thread_level = std::clamp(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE);
  main_thread = std::this_thread::get_id();
  set_info_value(MPI_INFO_ENV, "command",
                 std::string_view(program_invocation_name).substr(0, MPI_MAX_INFO_VAL - 1));
  set_info_value(MPI_INFO_ENV, "maxprocs", std::to_string(world.size()));
  add_predefined_comm(MPI_COMM_SELF, "MPI_COMM_SELF", world.subgroup({&process.rank, 1}));
  add_predefined_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", std::move(world));
  process.is_initialized = true;
}

void finalize() {
  if (process.is_aborting) return;
  // The standard has the attributes of MPI_COMM_SELF deleted first, so that their callbacks can still use
  // MPI.
  for (const MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD}) get_comm(handle).attributes.clear(handle);
  for_each_comm([](Comm& comm) { start_leaving("MPI_Finalize", comm); });
  finish_all_requests();
  for_each_comm([](Comm& comm) {
    comm.neighbor_engine = {};
    comm.engine = {};
  });
  process.is_finalized = true;
}

void abort(MPI_Comm /*comm*/, int errorcode) {
  // A launcher would take the status 0 for success, and leave the other ranks running.
  const int status = errorcode & 0xff;
  end_process(fmt::format("the program called MPI_Abort with the code {}", errorcode),
              status != 0 ? status : 1);
}

void initialized(int* flag) { *flag = process.is_initialized ? 1 : 0; }
void finalized(int* flag) { *flag = process.is_finalized ? 1 : 0; }
void query_thread(int* provided) { *provided = process.thread_level; }
void is_thread_main(int* flag) { *flag = std::this_thread::get_id() == main_thread ? 1 : 0; }

}  // namespace troupe::mpi
