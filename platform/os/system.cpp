#include "platform/os/system.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>
#include <system_error>

namespace troupe {
namespace {

std::string_view advice_for(int error_number) {
  if (error_number == EMFILE) return ". Raise the limit on open files (ulimit -n)";
  if (error_number == EFBIG) return ". Raise the limit on file size (ulimit -f)";
  return "";
}

struct CloseOnForkRegistry {
  // Never destroyed, because another thread may close a socket while the process exits.
  static CloseOnForkRegistry& all() {
    static CloseOnForkRegistry* const instance = new CloseOnForkRegistry;
    return *instance;
  }

  CloseOnForkRegistry() {
    pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                   [] { all().replace_in_child(); });
  }

  // Replace the descriptors instead of closing them. The child has copies of the objects that own these
  // numbers, and they would otherwise use or close an unrelated file that reused a number.
  void replace_in_child() {
    if (!descriptors.empty()) {
      const FileDescriptor dead(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
      for (const int descriptor : descriptors) dup3(dead.get(), descriptor, O_CLOEXEC);
    }
    descriptors.clear();
    mutex.unlock();
  }

  std::mutex mutex;
  std::set<int> descriptors;
};

}  // namespace

Error system_failure(std::string_view doing, int error_number) {
  return {ErrorCode::system,
          fmt::format("cannot {}: {}{}", doing, std::generic_category().message(error_number),
                      advice_for(error_number))};
}

long checked(long result, std::string_view doing) {
  if (result == -1) throw system_failure(doing, errno);
  return result;
}

Error as_error(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    return error;
  } catch (const std::system_error& error) {
    return {ErrorCode::system, fmt::format("{}{}", error.what(), advice_for(error.code().value()))};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::system, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, error.what()};
  } catch (...) {
    return {ErrorCode::internal, "an exception of unknown type"};
  }
}

Clock::time_point deadline_after(Seconds wait) {
  const Seconds bounded = std::clamp<Seconds>(wait, Seconds::zero(), std::chrono::years(100));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(bounded);
}

std::thread start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its creator's signal mask, so block all signals while creating it.
  struct BlockSignals {
    BlockSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::thread([name, run = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

CloseOnFork::CloseOnFork(int descriptor) : descriptor_(descriptor) {
  const std::scoped_lock lock(CloseOnForkRegistry::all().mutex);
  CloseOnForkRegistry::all().descriptors.insert(descriptor_);
}

CloseOnFork::~CloseOnFork() {
  const std::scoped_lock lock(CloseOnForkRegistry::all().mutex);
  CloseOnForkRegistry::all().descriptors.erase(descriptor_);
}

int try_to_write_all(int descriptor, std::string_view text) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  int cause = 0;
  while (!text.empty() && cause == 0) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written >= 0) text.remove_prefix(written);
    if (written < 0 && errno != EINTR) cause = errno;
  }
  const timespec at_once{};
  if (cause == EPIPE || cause == EFBIG) sigtimedwait(&signals, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return cause;
}

void write_all(const FileDescriptor& file, std::string_view text, std::string_view doing) {
  if (const int cause = try_to_write_all(file.get(), text)) throw system_failure(doing, cause);
}

}  // namespace troupe
