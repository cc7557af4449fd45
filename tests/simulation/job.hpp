// A simulated job: its ranks, the faults that strike them, and what must hold in spite of those.
#pragma once

#include "tests/simulation/script.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

class Player;

enum class Mishap : std::uint8_t {
  crash,
  freeze,     // until the others have long finished
  partition,  // likewise
  nap,        // a freeze that ends at about the time when it is noticed
  hiccup,     // a pause or a partition, too short to harm anything
  relapse,    // a partition that heals at about the time when it is noticed
  abort,      // or the rank calls shrink with no cause
  desertion,  // the rank closes its communicator early
  mismatch,
  lateness,
};

/// What its ranks have done on one communicator.
struct Chronicle {
  std::uint64_t id = 0;
  /// The process of each rank.
  std::vector<int> members;
  Group group;
  Script script;
  /// Collective calls, by rank.
  std::vector<std::uint64_t> started = std::vector<std::uint64_t>(members.size());
  std::vector<std::uint64_t> finished = started;
  std::set<int> shrinking{};
  /// What each rank that went on had agreed to.
  std::map<int, Accord> accords{};
  /// Some rank got through its script, and so left without waiting for a shrink.
  bool completed = false;
  bool failed = false;
};

class Job {
 public:
  static constexpr Seconds peer_timeout{0.5};
  static constexpr Seconds timeout{6};
  static constexpr Seconds long_after{60};

  /// With `ranks`, the job is a plain one: it reduces, loses a rank, shrinks and reduces again.
  Job(World& its_world, std::optional<int> ranks);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  void run();

  // For its players.
  Chronicle& chronicle(std::uint64_t id, const std::vector<int>& members, bool is_child);
  /// A rank is about to do something, and a fault may follow shortly.
  void tempt_fate(bool recovering);
  void judge(const Chronicle& communicator, int rank, const Errand& call);
  void judge(Chronicle& communicator, int rank, const Accord& accord);
  void note_exit() { --running_; }

  World& world;
  Directory directory;
  bool allow_minority = false;

 private:
  void strike();
  void inflict(Mishap mishap, Player& victim);
  void isolate(Player& victim, Seconds duration);
  [[nodiscard]] std::size_t count(Mishap mishap) const { return std::ranges::count(mishaps_, mishap); }
  [[nodiscard]] bool harmless() const { return count(Mishap::hiccup) == mishaps_.size(); }
  void judge_culprit(const Errand& call);
  [[nodiscard]] bool share_host(int process, int other) const;
  [[nodiscard]] bool is_untouched(const Player& player) const;
  [[nodiscard]] bool must_recover() const;

  bool plain_;
  std::uint64_t key_;
  Group group_;
  Repertoire repertoire_;
  std::map<std::pair<std::uint64_t, std::vector<int>>, Chronicle> chronicles_;
  std::vector<std::unique_ptr<Player>> players_;
  int running_ = 0;

  int faults_left_ = 0;
  std::vector<Mishap> mishaps_;
  int last_victim_ = 0;
  /// The processes that may count against a quorum.
  std::set<int> doubtful_;
  /// A rank that cannot hear can still tell the others that a healthy rank is silent, and they believe it.
  bool cut_one_way_ = false;
};

}  // namespace troupe::sim
