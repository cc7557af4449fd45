// ACL events, which make one stream wait for another's work, and measure the time that work takes.
#include <condition_variable>
#include <deque>

#include "group.hpp"

namespace troupe::hccl {
namespace {

using Clock = std::chrono::steady_clock;

// One call of aclrtRecordEvent. A wait holds the record and not the event, so that the event can be recorded
// again or destroyed while the wait is still queued. A wait that comes first creates the record in advance.
class Record {
 public:
  void mark_issued() {
    const std::scoped_lock lock(mutex_);
    issued_ = true;
    changed_.notify_all();
  }

  // `failure` is the stream's failure before the record, or null.
  void complete(std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    time_ = Clock::now();
    failure_ = std::move(failure);
    changed_.notify_all();
  }

  bool is_complete() {
    const std::scoped_lock lock(mutex_);
    return time_.has_value();
  }

  // Waits, and returns the time of completion. `issue_limit` bounds only the wait for the program to issue
  // the record, since the work before the record has its own timeouts.
  Clock::time_point wait(Seconds issue_limit = never) {
    std::unique_lock lock(mutex_);
    if (issue_limit != never && !changed_.wait_for(lock, issue_limit, [&] { return issued_ || time_; }))
      throw HcclError(HCCL_E_RUNTIME,
                      "a stream waited for an event that was not recorded within HCCL_EXEC_TIMEOUT");
    changed_.wait(lock, [&] { return time_.has_value(); });
    try {
      if (failure_) std::rethrow_exception(failure_);
    } catch (...) {
      // Report a runtime failure whatever the cause was, since the waiting call's own arguments were fine.
      throw HcclError(HCCL_E_RUNTIME, current_error().what());
    }
    return *time_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool issued_ = false;
  std::optional<Clock::time_point> time_;
  std::exception_ptr failure_;
};

// The object behind an aclrtEvent handle. It pairs each wait with a record by the order of the program's
// calls, so that the pairs do not depend on how fast the streams run.
class Event {
 public:
  Event(std::uint32_t flags, bool waits_for_next_record)
      : flags_(flags), waits_for_next_record_(waits_for_next_record) {}
  Event(const Event&) = delete;

  ~Event() {
    for (const Awaited& awaited : awaited_) {
      awaited.record->complete(std::make_exception_ptr(HcclError(
          HCCL_E_RUNTIME, "a stream waited for an event that was destroyed before it was recorded")));
    }
  }

  void require_flag(std::uint32_t flag, const char* name) const {
    if ((flags_ & flag) == 0) throw_invalid("the event was created without ", name);
  }

  std::shared_ptr<Record> issue_record() {
    const std::scoped_lock lock(mutex_);
    if (awaited_.empty()) awaited_.emplace_back();
    latest_ = std::move(awaited_.front().record);
    is_set_ = !awaited_.front().reset_follows;
    awaited_.pop_front();
    latest_->mark_issued();
    return latest_;
  }

  // Null if there is nothing to wait for.
  std::shared_ptr<Record> record_to_await() {
    const std::scoped_lock lock(mutex_);
    if (is_set_ || !waits_for_next_record_) return latest_;
    if (awaited_.empty() || awaited_.back().reset_follows) awaited_.emplace_back();
    return awaited_.back().record;
  }

  // A reset that is queued behind a wait runs after the record that ends the wait, and so undoes that record.
  void reset() {
    const std::scoped_lock lock(mutex_);
    is_set_ = false;
    if (!awaited_.empty()) awaited_.back().reset_follows = true;
  }

  // Null if the event was never recorded.
  std::shared_ptr<Record> latest() {
    const std::scoped_lock lock(mutex_);
    return latest_;
  }

 private:
  // A record that a stream waits for, and that the program has yet to issue.
  struct Awaited {
    std::shared_ptr<Record> record = std::make_shared<Record>();
    bool reset_follows = false;
  };

  const std::uint32_t flags_;
  const bool waits_for_next_record_;
  std::mutex mutex_;
  std::shared_ptr<Record> latest_;
  bool is_set_ = false;
  std::deque<Awaited> awaited_;
};

void create_event(aclrtEvent* result, std::uint32_t flags, bool waits_for_next_record) {
  required(result, "event");
  *result = as_pointer(handles<Event>().add(std::make_shared<Event>(flags, waits_for_next_record)));
}

std::shared_ptr<Event> find_event(aclrtEvent event, const char* name = "event") {
  return handles<Event>().find(as_number(event), name);
}

Clock::time_point completion_time(aclrtEvent handle, const char* name) {
  const std::shared_ptr<Event> event = find_event(handle, name);
  event->require_flag(ACL_EVENT_TIME_LINE, "ACL_EVENT_TIME_LINE");
  const std::shared_ptr<Record> record = event->latest();
  if (!record) throw_invalid(name, " has not been recorded");
  if (!record->is_complete()) throw_invalid(name, " has not completed. Synchronise it or its stream first");
  return record->wait();
}

}  // namespace
}  // namespace troupe::hccl

using namespace troupe;
using namespace troupe::hccl;

aclError aclrtCreateEvent(aclrtEvent* event) {
  return acl_call(__func__, [&] {
    create_event(event, ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE, /*waits_for_next_record=*/false);
  });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag) {
  return acl_call(__func__, [&] {
    if (flag == 0 ||
        (flag & ~(ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE)) != 0)
      throw_invalid("flag is ", flag, ", but must be one or more of ACL_EVENT_SYNC, ACL_EVENT_TIME_LINE and ",
                    "ACL_EVENT_CAPTURE_STREAM_PROGRESS");
    create_event(event, flag, /*waits_for_next_record=*/true);
  });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return acl_call(__func__, [&] { handles<Event>().take(as_number(event), "event"); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream handle) {
  return acl_call(__func__, [&] {
    const std::shared_ptr<Stream> stream = find_stream(handle);
    if (group_holds_work_for(stream))
      throw_invalid(
          "the record would overtake this stream's operations in the open group. Record after HcclGroupEnd");
    const std::shared_ptr<Record> record = find_event(event)->issue_record();
    // The record must complete even if the stream has stopped or cannot queue it. Otherwise its waits would
    // never end.
    try {
      const WorkItem complete = [stream, record] { record->complete(stream ? stream->failure() : nullptr); };
      run_on(stream, complete, complete);
    } catch (...) {
      record->complete(std::current_exception());
      throw;
    }
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream_handle, aclrtEvent event_handle) {
  return acl_call(__func__, [&] {
    const std::shared_ptr<Stream> stream = find_stream(stream_handle);
    const Seconds limit = execution_timeout();
    // A wait on the null stream must not keep the event alive, or destroying the event would not end it.
    std::shared_ptr<Record> record;
    {
      const std::shared_ptr<Event> event = find_event(event_handle);
      event->require_flag(ACL_EVENT_SYNC, "ACL_EVENT_SYNC");
      record = event->record_to_await();
    }
    if (record) run_on(stream, [record, limit] { record->wait(limit); });
  });
}

aclError aclrtResetEvent(aclrtEvent handle, aclrtStream stream) {
  return acl_call(__func__, [&] {
    find_stream(stream);
    const std::shared_ptr<Event> event = find_event(handle);
    event->require_flag(ACL_EVENT_SYNC, "ACL_EVENT_SYNC");
    event->reset();
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return acl_call(__func__, [&] {
    if (const std::shared_ptr<Record> record = find_event(event)->latest()) record->wait();
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return acl_call(__func__, [&] {
    const std::shared_ptr<Record> record = find_event(event)->latest();
    *required(status, "status") = !record || record->is_complete() ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                                                   : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
  return acl_call(__func__, [&] {
    required(milliseconds, "ms");
    const Clock::time_point started = completion_time(start, "startEvent");
    const Clock::time_point ended = completion_time(end, "endEvent");
    *milliseconds = std::chrono::duration<float, std::milli>(ended - started).count();
  });
}
