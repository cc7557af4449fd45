// The detectors of a whole job, joined by simulated links that delay, reorder and lose reports.
#include "actors/inspect/deadlock_detector.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>
#include <utility>

#include "messages/wire.hpp"

namespace troupe {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum Wait::Kind;

constexpr int heartbeats_per_timeout = 10;

Wait receive_from(int peer, int tag = 0) { return {receive, peer, tag, "recv"}; }

class Job {
 public:
  explicit Job(int size, unsigned seed = 0) : size_(size), waits_(size), random_(seed) {
    for (int rank = 0; rank < size; ++rank)
      detectors_.emplace_back(rank, size, Seconds(heartbeats_per_timeout));
  }

  void set_waits(int rank, std::vector<Wait> waits) {
    waits_[rank] = std::move(waits);
    detectors_[rank].on_progress();
  }

  /// Loses the reports that are in transit, as when the communicator that carried them closes.
  void break_links() {
    for (const Packet& lost : std::exchange(in_transit_, {})) detectors_[lost.from].resend_to(lost.to);
  }

  void run(int heartbeats) {
    for (int beat = 0; beat < heartbeats; ++beat) {
      for (int rank = 0; rank < size_; ++rank) heartbeat(rank);
      std::ranges::shuffle(in_transit_, random_);
      for (Packet& packet : std::exchange(in_transit_, {})) {
        if (random_() % 4 == 0) {
          in_transit_.push_back(std::move(packet));
        } else {
          detectors_[packet.to].on_report(packet.from, packet.report);
        }
      }
    }
  }
  void settle() { run(5 * heartbeats_per_timeout); }

  [[nodiscard]] std::vector<int> cycle_at(int rank) const {
    std::vector<int> ranks;
    for (const DeadlockedRank& member : detectors_[rank].deadlock().cycle) ranks.push_back(member.rank);
    return ranks;
  }

  /// The ranks that `rank` waits for, directly or not, found without the detectors.
  [[nodiscard]] std::set<int> awaited_by(int rank) const {
    std::set<int> found;
    for (std::vector<int> next{rank}; !next.empty();) {
      const int waiter = next.back();
      next.pop_back();
      for (const Wait& wait : waits_[waiter]) {
        for (int peer = 0; peer < size_; ++peer) {
          if ((wait.peer == peer || wait.peer == Wait::any) && found.insert(peer).second)
            next.push_back(peer);
        }
      }
    }
    return found;
  }
  [[nodiscard]] bool is_stuck(int rank) const {
    return !waits_[rank].empty() &&
           std::ranges::none_of(awaited_by(rank), [&](int peer) { return waits_[peer].empty(); });
  }

  /// The ranks that have logged a deadlock, in order.
  std::vector<int> logs;
  std::size_t reports_sent = 0;

 private:
  struct Packet {
    int from;
    int to;
    WaitReport report;
  };

  void heartbeat(int rank) {
    DeadlockDetector& detector = detectors_[rank];
    if (!waits_[rank].empty()) detector.on_stall(Seconds(1), {{0, 0, size_, {}, waits_[rank]}});
    if (detector.update()) logs.push_back(rank);
    for (int distance = 1; distance < size_; distance *= 2) {
      for (const int to : {(rank + distance) % size_, (rank + size_ - distance) % size_}) {
        for (WaitReport& report : detector.take_reports_for(to)) {
          in_transit_.push_back({rank, to, std::move(report)});
          ++reports_sent;
        }
      }
    }
  }

  int size_;
  std::vector<std::vector<Wait>> waits_;
  std::vector<DeadlockDetector> detectors_;
  std::vector<Packet> in_transit_;
  std::mt19937 random_;
};

TEST(DeadlockDetector, AgreesWithAModelAsRandomWaitsChange) {
  int deadlocked = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const int size = 1 + below(12);
    Job job(size, seed);
    for (int phase = 0; phase < 3; ++phase) {
      for (int rank = 0; rank < size; ++rank) {
        if (phase > 0 && below(2) == 0) continue;
        std::vector<Wait> waits(below(8) == 0 ? 0 : 1 + below(5) / 4);
        for (Wait& wait : waits) wait = receive_from(below(size + 1) - 1);
        job.set_waits(rank, waits);
      }
      job.run(below(2 * heartbeats_per_timeout));
      job.break_links();
      job.settle();
      for (int rank = 0; rank < size; ++rank) {
        const std::vector<int> cycle = job.cycle_at(rank);
        ASSERT_EQ(!cycle.empty(), job.is_stuck(rank)) << "rank " << rank;
        deadlocked += cycle.empty() ? 0 : 1;
        for (const int member : cycle) {
          EXPECT_TRUE(job.awaited_by(rank).contains(member));
          EXPECT_THAT(job.awaited_by(member), testing::ElementsAreArray(cycle));
        }
      }
    }
  }
  EXPECT_GT(deadlocked, 300);
}

TEST(DeadlockDetector, IsSilentUntilTheTimeoutAndAgainOnceTheCycleIsKnown) {
  constexpr int size = 64;
  constexpr int neighbours = 11;
  Job job(size);
  for (int rank = 0; rank < size; ++rank) job.set_waits(rank, {receive_from((rank + 1) % size)});
  job.run(heartbeats_per_timeout - 1);
  EXPECT_EQ(job.reports_sent, 0);
  job.settle();
  EXPECT_EQ(job.cycle_at(size - 1).size(), size);
  EXPECT_LE(job.reports_sent, size * size * neighbours);
  job.reports_sent = 0;
  job.settle();
  EXPECT_EQ(job.reports_sent, 0);
  EXPECT_THAT(job.logs, ElementsAre(0));
}

TEST(DeadlockDetector, LogsACycleAgainOnlyIfItEndedInBetween) {
  Job job(3);
  job.set_waits(1, {receive_from(2)});
  job.set_waits(2, {receive_from(1)});
  job.settle();
  job.set_waits(0, {receive_from(1)});
  job.settle();
  EXPECT_THAT(job.logs, ElementsAre(1));
  job.set_waits(2, {receive_from(1)});
  job.settle();
  EXPECT_THAT(job.logs, ElementsAre(1, 1));
}

TEST(DeadlockDetector, TakesAMatchedSendForATransfer) {
  for (const auto& [wait, is_deadlock] :
       {std::pair{receive_from(0, 5), false}, std::pair{receive_from(Wait::any, 5), false},
        std::pair{receive_from(0, Wait::any), false}, std::pair{receive_from(0, 6), true},
        std::pair{Wait{send, 0, 5, "send"}, true}}) {
    Job job(2);
    job.set_waits(0, {{send, 1, 5, "send"}});
    job.set_waits(1, {wait});
    job.settle();
    EXPECT_EQ(job.logs.size(), is_deadlock ? 1 : 0) << wait.call << ' ' << wait.peer << ' ' << wait.tag;
  }
}

TEST(DeadlockDetector, TakesACycleWithinACollectiveForATransfer) {
  Job job(3);
  for (int rank = 0; rank < 3; ++rank)
    job.set_waits(rank, {{collective, (rank + 1) % 3, 0, "all_reduce"}, receive_from(Wait::any)});
  job.settle();
  EXPECT_THAT(job.logs, IsEmpty());
  job.set_waits(2, {receive_from(0)});
  job.settle();
  EXPECT_THAT(job.cycle_at(1), ElementsAre(0, 1, 2));
}

TEST(DeadlockDetector, KeepsEveryReportWithinANotice) {
  for (const int count : {1000, 100'000}) {
    DeadlockDetector detector(0, 1'000'000, Seconds(1));
    detector.on_stall(Seconds(1),
                      {{0, 0, 1'000'000, {}, std::vector(count, receive_from(999'999, INT32_MAX))}});
    const std::vector<WaitReport> reports = detector.take_reports_for(1);
    ASSERT_EQ(reports.size(), count == 1000 ? 1 : 0);
    for (const WaitReport& report : reports)
      EXPECT_EQ(std::get<WaitReport>(decode_notice(encode(report))).communicators, report.communicators);
  }
}

TEST(DeadlockDetector, RefusesRanksThatDoNotExist) {
  DeadlockDetector detector(0, 2, Seconds(1));
  EXPECT_THROW(detector.on_report(1, {2, 1}), Error);
  EXPECT_THROW(detector.on_report(1, {1, 1, {{0, 0, 2, {-1}}}}), Error);
  EXPECT_THROW(detector.on_report(1, {1, 1, {{0, 0, 2, {}, {receive_from(2)}}}}), Error);
}

}  // namespace
}  // namespace troupe
