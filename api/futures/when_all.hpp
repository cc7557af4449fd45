// The base of the tasks that finish when several others have.
#pragma once

#include <vector>

#include "api/futures/task.hpp"

namespace troupe::detail {

/// A subclass adds `take`, which builds the value. task.hpp documents the overrides.
class WhenAll : public Task {
 public:
  bool wait(Seconds limit) override;
  bool has_finished() override;
  void on_finish(std::function<void()> callback) override;
  void abandon(bool unwinding) override;
  void withdraw() override;
  void discard() override;
  [[nodiscard]] std::shared_ptr<Member> member() const override;

 protected:
  std::vector<TaskPtr> sources_;
};

}  // namespace troupe::detail
