#include "actors/inspect/wait_graph.hpp"

#include <algorithm>
#include <set>

namespace troupe {
namespace {

/// The first nodes are the job's ranks. One more for each communicator stands for "any rank" and has an edge
/// to each member, so that p receives from any rank need 2p edges and not p². The last node stands for
/// progress: whatever may yet act has an edge to it.
class WaitGraph {
 public:
  WaitGraph(int job_size, const std::map<int, WaitReport>& reports) : job_size_(job_size), reports_(reports) {
    for (const auto& [rank, report] : reports) {
      for (const CommunicatorWaits& own : report.communicators) {
        const int next_node = job_size + static_cast<int>(groups_.size());
        Group& group = groups_.try_emplace(key_of(own), Group{next_node, own.size}).first->second;
        group.stalled[rank] = &own;
        group.departed.insert(own.departed.begin(), own.departed.end());
      }
    }
    progress_ = job_size + static_cast<int>(groups_.size());
    awaited_.resize(progress_ + 1);
    waiters_.resize(progress_ + 1);
    for (const auto& [key, group] : groups_) add_edges(group);
    for (int rank = 0; rank < job_size; ++rank) {
      if (awaited_[rank].empty()) add_edge(rank, progress_);
    }
  }

  [[nodiscard]] Deadlock deadlock_of(int rank) const {
    const Search live = search(waiters_, progress_);
    if (live.reached[rank]) return {};
    // A node is in a knot if everything that it reaches leads back to it. Otherwise a node that does not lead
    // back is nearer to a knot.
    for (int node = rank;;) {
      const Search ahead = search(awaited_, node);
      const Search behind = search(waiters_, node);
      const auto nearer = std::find_if(ahead.order.rbegin(), ahead.order.rend(),
                                       [&](int other) { return !behind.reached[other]; });
      if (nearer != ahead.order.rend()) {
        node = *nearer;
        continue;
      }
      Deadlock deadlock;
      for (int other = 0; other < job_size_; ++other) {
        if (ahead.reached[other]) {
          deadlock.cycle.push_back({other, calls_of(reports_.at(other))});
        } else if (behind.reached[other] && !live.reached[other]) {
          deadlock.held_up.push_back(other);
        }
      }
      return deadlock;
    }
  }

 private:
  using Edges = std::vector<std::vector<int>>;
  using Key = std::pair<std::uint64_t, int>;

  /// What the reports say about one communicator.
  struct Group {
    int node;
    int size;
    std::map<int, const CommunicatorWaits*> stalled{};
    std::set<int> departed{};
  };

  struct Search {
    std::vector<bool> reached;
    /// The nodes that were reached, nearest first.
    std::vector<int> order;
  };

  static Key key_of(const CommunicatorWaits& own) { return {own.id, own.first_member}; }

  static Search search(const Edges& edges, int start) {
    Search found{std::vector<bool>(edges.size()), {start}};
    found.reached[start] = true;
    for (std::size_t at = 0; at < found.order.size(); ++at) {
      for (const int next : edges[found.order[at]]) {
        if (found.reached[next]) continue;
        found.reached[next] = true;
        found.order.push_back(next);
      }
    }
    return found;
  }

  static std::vector<std::string> calls_of(const WaitReport& report) {
    constexpr std::size_t max_listed_calls = 4;
    std::vector<std::string> calls;
    bool has_more = false;
    for (const CommunicatorWaits& own : report.communicators) {
      for (const Wait& wait : own.waits) {
        if (wait.call.empty() || calls.size() == max_listed_calls) {
          has_more = true;
        } else {
          calls.push_back(wait.call);
        }
      }
    }
    if (has_more) calls.emplace_back("other calls");
    return calls;
  }

  static const Wait* collective_of(const Group& group, int rank) {
    const auto member = group.stalled.find(rank);
    if (member == group.stalled.end()) return nullptr;
    const auto wait = std::ranges::find(member->second->waits, Wait::Kind::collective, &Wait::kind);
    return wait == member->second->waits.end() ? nullptr : &*wait;
  }

  // A plan cannot deadlock, so ranks that wait for each other within collectives are only moving much data.
  static bool is_collective_running(const Group& group, const Wait& first) {
    const Wait* wait = &first;
    for (std::size_t hops = 0; wait != nullptr && hops < group.stalled.size(); ++hops)
      wait = collective_of(group, wait->peer);
    return wait != nullptr;
  }

  // The two ends of a long transfer wait for each other too.
  static bool is_being_received(const Group& group, int sender, const Wait& send) {
    const auto receiver = group.stalled.find(send.peer);
    if (receiver == group.stalled.end()) return false;
    return std::ranges::any_of(receiver->second->waits, [&](const Wait& wait) {
      return wait.kind == Wait::Kind::receive && (wait.peer == Wait::any || wait.peer == sender) &&
             (wait.tag == Wait::any || send.tag == Wait::any || wait.tag == send.tag);
    });
  }

  void add_edges(const Group& group) {
    auto unknown = group.size - std::ssize(group.departed);
    for (const auto& [rank, own] : group.stalled) {
      // A rank that has left may not have withdrawn its last report.
      if (group.departed.contains(rank)) {
        if (!own->waits.empty()) add_edge(rank, progress_);
        continue;
      }
      --unknown;
      add_edge(group.node, rank);
      for (const Wait& wait : own->waits) {
        const bool is_running = (wait.kind == Wait::Kind::send && is_being_received(group, rank, wait)) ||
                                (wait.kind == Wait::Kind::collective && is_collective_running(group, wait));
        add_edge(rank, is_running ? progress_ : wait.peer == Wait::any ? group.node : wait.peer);
      }
    }
    if (unknown > 0) add_edge(group.node, progress_);
  }

  void add_edge(int from, int to) {
    awaited_[from].push_back(to);
    waiters_[to].push_back(from);
  }

  int job_size_;
  const std::map<int, WaitReport>& reports_;
  std::map<Key, Group> groups_;
  int progress_ = 0;
  Edges awaited_;
  Edges waiters_;
};

}  // namespace

Deadlock find_deadlock(int rank, int job_size, const std::map<int, WaitReport>& reports) {
  return WaitGraph(job_size, reports).deadlock_of(rank);
}

}  // namespace troupe
