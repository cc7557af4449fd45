// One process of a simulated job: a real loop, channel manager and rank actors, and a program that tells them
// what the public API would. It follows its communicator's script, and after an error shrinks and goes on.
#pragma once

#include "tests/simulation/job.hpp"
#include "tests/simulation/routine.hpp"

namespace troupe::sim {

class Player {
 public:
  /// One that `pesters` also makes calls that are sure to be refused.
  Player(Job& job, Process& its_process, bool pesters);
  Player(const Player&) = delete;
  Player& operator=(const Player&) = delete;
  ~Player();

  void start(Chronicle& first);
  /// At the end of a run.
  void audit() const;
  [[nodiscard]] bool crashed() const { return crashed_; }
  [[nodiscard]] bool completed() const { return completed_; }
  [[nodiscard]] bool never_joined() const { return never_joined_; }

  // Faults.
  void crash();
  /// True if that may end a shrink.
  bool abort();
  void desert();
  void lose_patience() { impatient_ = true; }
  void blunder() { blunders_ = true; }
  void dawdle(Seconds time) { dawdling_ = time; }

  Process& process;

 private:
  struct Engine;
  struct Member;

  Routine live(Chronicle& first);
  Routine join(Member& member, bool leaves_on_failure);
  Routine perform(Member& member);
  Routine split(Member& parent, Line line);
  Routine shrink(Member& member, Accord& accord);
  Routine leave(Member& member, Leave::Mode mode);
  Routine leave_all_but(const Member* kept);

  Member& add_member(Chronicle& communicator);
  Errand& new_errand(Member* judged, Collective kind);
  Errand& call(Member& member, const Line& line, Collective part, std::uint64_t child = 0);
  void start_line(Member& member, Line line, std::vector<Errand*>& in_flight);
  void pester(Member& member, bool may_leave);
  template <class Message>
  void tell(Member& member, const Message& message);

  Job& job_;
  World& world_;
  bool pesters_;
  std::unique_ptr<Engine> engine_;
  std::list<Errand> errands_;
  std::vector<std::unique_ptr<Member>> members_;
  /// The latest that has joined and is no child of a split.
  Member* current_ = nullptr;
  std::optional<Routine> program_;
  Seconds dawdling_{0};
  bool impatient_ = false;
  bool blunders_ = false;
  bool shrinking_ = false;
  bool crashed_ = false;
  bool completed_ = false;
  bool never_joined_ = false;
};

}  // namespace troupe::sim
