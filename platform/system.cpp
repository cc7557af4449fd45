#include "platform/system.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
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

Mapping map(int flags, int file, std::size_t bytes) {
  if (bytes == 0) return {};
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
  if (start == MAP_FAILED) {
    const int cause = errno;
    throw system_failure(fmt::format("map {} bytes", bytes), cause);
  }
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

struct Hidden {
  // Never destroyed: a thread may close a socket during exit.
  static Hidden& all() {
    static Hidden* const instance = new Hidden;
    return *instance;
  }

  Hidden() {
    pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                   [] { all().replace_in_child(); });
  }

  // The numbers stay taken, since the child has copies of the objects that own them.
  void replace_in_child() {
    if (!descriptors.empty()) {
      const Descriptor dead(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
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

std::chrono::steady_clock::time_point deadline_after(Seconds wait) {
  using Clock = std::chrono::steady_clock;
  const Seconds bounded = std::clamp<Seconds>(wait, Seconds::zero(), std::chrono::years(100));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(bounded);
}

std::thread start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its maker's mask.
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

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

HiddenFromChildren::HiddenFromChildren(int descriptor) : descriptor_(descriptor) {
  const std::scoped_lock lock(Hidden::all().mutex);
  Hidden::all().descriptors.insert(descriptor_);
}

HiddenFromChildren::~HiddenFromChildren() {
  const std::scoped_lock lock(Hidden::all().mutex);
  Hidden::all().descriptors.erase(descriptor_);
}

void Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

Mapping map_private(std::size_t bytes) { return map(MAP_PRIVATE | MAP_ANONYMOUS, -1, bytes); }

Mapping map_shared(const Descriptor& file, std::size_t bytes) { return map(MAP_SHARED, file.get(), bytes); }

Descriptor create_sealed(std::size_t bytes) {
  // Past this limit ftruncate would raise SIGXFSZ.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes) {
    throw system_failure("size shared memory", EFBIG);
  }
  Descriptor file(checked(memfd_create("troupe", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory"));
  checked(ftruncate(file.get(), static_cast<off_t>(bytes)), "size shared memory");
  checked(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal shared memory");
  return file;
}

void require_sealed(const Descriptor& file, std::size_t bytes) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
      static_cast<std::size_t>(status.st_size) < bytes) {
    throw Error(ErrorCode::protocol, "the peer's shared memory is not sealed, or is too small");
  }
}

}  // namespace troupe
