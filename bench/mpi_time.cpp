// Times one MPI collective by the method of `troupe bench`, and prints the microseconds.
// usage: mpi_time all_reduce|broadcast BYTES
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bool reduces = std::string(argv[1]) == "all_reduce";
  const int count = std::stoi(argv[2]) / static_cast<int>(sizeof(float));
  std::vector<float> in(count);
  std::vector<float> out(count);

  constexpr int warm_up_rounds = 2;
  constexpr int rounds = 7;
  std::vector<double> times;
  for (int round = 0; round < warm_up_rounds + rounds; ++round) {
    std::ranges::fill(in, static_cast<float>(round + rank));
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    if (reduces) {
      MPI_Allreduce(in.data(), out.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Bcast(in.data(), count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    }
    if (round >= warm_up_rounds) times.push_back(MPI_Wtime() - start);
    const int due = reduces ? round * ranks + ranks * (ranks - 1) / 2 : round;
    if ((reduces ? out : in).back() != static_cast<float>(due)) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  std::ranges::sort(times);
  double slowest = 0;
  MPI_Reduce(&times[rounds / 2], &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%.1f\n", slowest * 1e6);
  MPI_Finalize();
}
