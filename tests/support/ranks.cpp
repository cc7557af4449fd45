#include "tests/support/ranks.hpp"

#include <cstdlib>
#include <thread>

namespace troupe::test {

bool runs_slowly() {
  return std::getenv("TEST_TRANSPORT") != nullptr || std::getenv("TEST_SANITIZED") != nullptr;
}

std::vector<Mode> all_modes() {
  if (const char* only = std::getenv("TEST_TRANSPORT")) return {{only, "direct"}, {only, "mailbox"}};
  return {{"shm", "direct"}, {"shm", "mailbox"}, {"tcp", "direct"}, {"tcp", "mailbox"}};
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_) {
    setenv(name_, before_->c_str(), 1);
  } else {
    unsetenv(name_);
  }
}

void in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&body, index] {
      SCOPED_TRACE("thread " + std::to_string(index));
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
    });
  }
}

void on_each(std::vector<Communicator>& ranks, const RankBody& body) {
  in_threads(static_cast<int>(ranks.size()), [&](int rank) {
    try {
      body(ranks[rank]);
    } catch (...) {
      if (ranks[rank]) ranks[rank].abort();
      throw;
    }
  });
}

bool eventually(const std::function<bool()>& condition, Seconds limit) {
  for (const Clock::time_point start = Clock::now(); !condition(); std::this_thread::sleep_for(1ms)) {
    if (Clock::now() - start > limit) return false;
  }
  return true;
}

void expect_working(Communicator& group) {
  std::vector<int> values(100'000, group.rank() + 1);
  group.all_reduce(values, values, ReduceOp::sum).get();
  EXPECT_TRUE(values == std::vector<int>(values.size(), group.size() * (group.size() + 1) / 2));
}

void ModeTest::run(int size, const RankBody& body, const JoinOptions& options) {
  std::vector<Communicator> ranks = Communicator::in_process(size, options);
  on_each(ranks, body);
}

}  // namespace troupe::test
