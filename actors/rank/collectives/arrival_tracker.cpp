#include "actors/rank/collectives/arrival_tracker.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe {

void ArrivalTracker::ask(std::uint64_t call, Clock::time_point now) {
  if (call <= news_.call) return;
  news_ = {call, {}, {}};
  answers_.assign(ports_.size(), Answer::none);
  asked_at_ = now;
  record_own_answer();
}

void ArrivalTracker::on_notice(const Port& from, const Notice& notice) {
  const auto* arrivals = std::get_if<Arrivals>(&notice);
  if (arrivals == nullptr) return;
  ask(arrivals->call, Clock::now());
  if (arrivals->call != news_.call) return;
  const auto record_all = [&](const std::vector<int>& ranks, Answer answer) {
    for (const int rank : ranks) {
      if (rank < 0 || rank >= std::ssize(answers_)) {
        throw Error(ErrorCode::protocol,
                    fmt::format("rank {} reports the arrival of a rank that does not exist", from.peer()),
                    {from.peer()});
      }
      record(rank, answer);
    }
  };
  record_all(arrivals->entered, Answer::entered);
  record_all(arrivals->absent, Answer::absent);
}

void ArrivalTracker::record(int rank, Answer answer) {
  if (answer <= answers_[rank]) return;
  answers_[rank] = answer;
  (answer == Answer::entered ? news_.entered : news_.absent).push_back(rank);
}

void ArrivalTracker::record_own_answer() {
  record(ports_.rank(), checker_.begun() >= news_.call ? Answer::entered : Answer::absent);
}

void ArrivalTracker::send_news() {
  if (answers_.empty()) return;
  record_own_answer();
  if (!has_news()) return;
  ports_.notify_all(Lane::control, news_);
  news_.entered.clear();
  news_.absent.clear();
}

bool ArrivalTracker::awaits_answers(std::uint64_t call, Clock::time_point now) const {
  return call == news_.call && now - asked_at_ < answer_time &&
         std::ranges::count(answers_, Answer::none) > 0;
}

std::vector<int> ArrivalTracker::late_ranks(std::uint64_t call) const {
  std::vector<int> late;
  for (int rank = 0; call == news_.call && rank < std::ssize(answers_); ++rank) {
    if (answers_[rank] != Answer::entered) late.push_back(rank);
  }
  return late;
}

std::vector<int> ArrivalTracker::ranks_with(Answer answer) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(answers_); ++rank) {
    if (answers_[rank] == answer) ranks.push_back(rank);
  }
  return ranks;
}

std::string ArrivalTracker::explain() const {
  std::vector<std::string> parts;
  if (const std::vector<int> ranks = ranks_with(Answer::absent); !ranks.empty())
    parts.push_back(
        fmt::format("{} {} not entered it", list_ranks(ranks), ranks.size() == 1 ? "has" : "have"));
  if (const std::vector<int> ranks = ranks_with(Answer::none); !ranks.empty())
    parts.push_back(fmt::format("{} {} not answer", list_ranks(ranks), ranks.size() == 1 ? "does" : "do"));
  return fmt::to_string(fmt::join(parts, ", and "));
}

}  // namespace troupe
