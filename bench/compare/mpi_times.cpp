// Times an MPI library's blocking collectives, and its patterns of calls. usage: mpi_times OPERATION BYTES...
#include <mpi.h>

#include "patterns.hpp"

namespace {

using bench::Floats;

int count(Floats floats) { return static_cast<int>(floats.size()); }

struct PatternCalls {
  static void send(Floats in, int peer) {
    MPI_Send(in.data(), count(in), MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
  }
  static void recv(Floats out, int peer) {
    MPI_Recv(out.data(), count(out), MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  static void sum(Floats both) {
    MPI_Allreduce(MPI_IN_PLACE, both.data(), count(both), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  void start_send(Floats in, int peer, int tag) {
    MPI_Isend(in.data(), count(in), MPI_FLOAT, peer, tag, MPI_COMM_WORLD, &requests.emplace_back());
  }
  void start_recv(Floats out, int peer, int tag) {
    MPI_Irecv(out.data(), count(out), MPI_FLOAT, peer, tag, MPI_COMM_WORLD, &requests.emplace_back());
  }
  void start_sum(Floats in, Floats out) {
    MPI_Iallreduce(in.data(), out.data(), count(in), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                   &requests.emplace_back());
  }
  void wait_all() {
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    requests.clear();
  }

  std::vector<MPI_Request> requests;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  MPI_Init(&argc, &argv);
  const MPI_Comm world = MPI_COMM_WORLD;
  bench::Library library;
  MPI_Comm_rank(world, &library.rank);
  MPI_Comm_size(world, &library.ranks);
  library.barrier = [&] { MPI_Barrier(world); };
  library.max_over_ranks = [&](double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, world);
    return value;
  };
  library.calls["all_reduce"] = [&](Floats in, Floats out) {
    MPI_Allreduce(in.data(), out.data(), count(in), MPI_FLOAT, MPI_SUM, world);
  };
  library.calls["broadcast"] = [&](Floats in, Floats) {
    MPI_Bcast(in.data(), count(in), MPI_FLOAT, 0, world);
  };
  library.calls["all_gather"] = [&](Floats in, Floats out) {
    MPI_Allgather(in.data(), count(in), MPI_FLOAT, out.data(), count(in), MPI_FLOAT, world);
  };
  library.calls["reduce_scatter"] = [&](Floats in, Floats out) {
    MPI_Reduce_scatter_block(in.data(), out.data(), count(out), MPI_FLOAT, MPI_SUM, world);
  };
  library.calls["all_to_all"] = [&](Floats in, Floats out) {
    const int share = count(in) / library.ranks;
    MPI_Alltoall(in.data(), share, MPI_FLOAT, out.data(), share, MPI_FLOAT, world);
  };
  bench::print_times(library, PatternCalls(), {argv + 1, argv + argc});
  MPI_Finalize();
}
