#include "errors/error_codes.hpp"

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "errors/functions.hpp"

namespace troupe::mpi {
namespace {

std::string_view class_text(int code) {
  switch (code) {
    case MPI_SUCCESS: return "no error";
    case MPI_ERR_BUFFER: return "invalid buffer";
    case MPI_ERR_COUNT: return "invalid count";
    case MPI_ERR_TYPE: return "invalid datatype";
    case MPI_ERR_TAG: return "invalid tag";
    case MPI_ERR_COMM: return "invalid communicator";
    case MPI_ERR_RANK: return "invalid rank";
    case MPI_ERR_ROOT: return "invalid root";
    case MPI_ERR_GROUP: return "invalid group";
    case MPI_ERR_OP: return "invalid operator";
    case MPI_ERR_TOPOLOGY: return "invalid topology";
    case MPI_ERR_DIMS: return "invalid dimensions";
    case MPI_ERR_ARG: return "invalid argument";
    case MPI_ERR_TRUNCATE: return "the message was too large for the buffer";
    case MPI_ERR_INTERN: return "internal error";
    case MPI_ERR_IN_STATUS: return "a request has failed, and its status has the error";
    case MPI_ERR_PENDING: return "the request has not finished";
    case MPI_ERR_REQUEST: return "invalid request";
    case MPI_ERR_INFO: return "invalid info object";
    case MPI_ERR_INFO_KEY: return "invalid info key";
    case MPI_ERR_INFO_VALUE: return "invalid info value";
    case MPI_ERR_INFO_NOKEY: return "the info object has no such key";
    case MPI_ERR_KEYVAL: return "invalid attribute key";
    case MPI_ERR_NO_MEM: return "out of memory";
    case MPI_ERR_NOT_SAME: return "the ranks made different collective calls";
    case MPI_ERR_UNSUPPORTED_OPERATION: return "Troupe's MPI library does not implement the function";
    case MPI_ERR_VALUE_TOO_LARGE: return "a value is too large to be stored";
    case MPI_ERR_ERRHANDLER: return "invalid error handler";
    case MPI_ERR_ABI: return "the binary interface is already set";
    case MPIX_ERR_PROC_FAILED: return "a rank has died or is frozen";
    case MPIX_ERR_REVOKED: return "the communicator has been revoked";
    default: return {};
  }
}

// The codes that the program has added follow MPI_ERR_LASTCODE.
class AddedCodes {
 public:
  struct Entry {
    int error_class;
    std::string text;
  };

  // It is never destroyed, since MPI may be called while static objects are.
  static AddedCodes& all() {
    static auto* const codes = new AddedCodes;
    return *codes;
  }

  // With no class, the code is a new class.
  int add(std::optional<int> error_class) {
    const std::scoped_lock lock(mutex_);
    const int code = (entries_.empty() ? MPI_ERR_LASTCODE : entries_.rbegin()->first) + 1;
    entries_[code] = {error_class.value_or(code), {}};
    if (!error_class) last_class = code;
    return code;
  }

  Entry get(int code) {
    const std::scoped_lock lock(mutex_);
    return at(code);
  }

  void set_text(int code, std::string text) {
    const std::scoped_lock lock(mutex_);
    at(code).text = std::move(text);
  }

  void remove(int code, bool is_class) {
    const std::scoped_lock lock(mutex_);
    const Entry& removed = at(code);
    if ((removed.error_class == code) != is_class)
      fail(MPI_ERR_ARG, "{} is an error {}", code,
           is_class ? "code, and not a class" : "class, and not a code");
    if (!removed.text.empty())
      fail(MPI_ERR_ARG, "{} still has a string; call MPI_Remove_error_string first", code);
    int last_other_class = MPI_ERR_LASTCODE;
    for (const auto& [other, entry] : entries_) {
      if (other == code) continue;
      if (entry.error_class == code) fail(MPI_ERR_ARG, "the class {} still has the code {}", code, other);
      if (entry.error_class == other) last_other_class = other;
    }
    last_class = last_other_class;
    entries_.erase(code);
  }

  int last_class = MPI_ERR_LASTCODE;

 private:
  Entry& at(int code) {
    const auto entry = entries_.find(code);
    if (entry == entries_.end())
      fail(MPI_ERR_ARG, "{} is not an error code that the program has added", code);
    return entry->second;
  }

  std::mutex mutex_;
  std::map<int, Entry> entries_;
};

// A fixed array has no destructor, so a thread may still fail a call while it is exiting.
struct RecentError {
  int code;
  std::array<char, MPI_MAX_ERROR_STRING> text;
};
using RecentErrors = std::array<RecentError, 4>;
thread_local constinit RecentErrors recent_errors{};

}  // namespace

void remember_error(int code, const std::string& message) {
  auto* const last =
      std::ranges::find(recent_errors.begin(), recent_errors.end() - 1, code, &RecentError::code);
  std::rotate(recent_errors.begin(), last, last + 1);
  recent_errors.front().code = code;
  copy_text(message, recent_errors.front().text.data(), MPI_MAX_ERROR_STRING);
}

std::string error_text(int code) {
  if (code > MPI_ERR_LASTCODE) return AddedCodes::all().get(code).text;
  const auto* const recent = std::ranges::find(recent_errors, code, &RecentError::code);
  if (code != MPI_SUCCESS && recent != recent_errors.end()) return recent->text.data();
  const std::string_view text = class_text(code);
  return text.empty() ? fmt::format("MPI error {}", code) : std::string(text);
}

const int* last_used_code() { return &AddedCodes::all().last_class; }

void error_class(int errorcode, int* errorclass) {
  if (errorcode < 0) fail(MPI_ERR_ARG, "{} is not an error code", errorcode);
  *errorclass = errorcode > MPI_ERR_LASTCODE ? AddedCodes::all().get(errorcode).error_class : errorcode;
}

void error_string(int errorcode, char* string, int* resultlen) {
  *resultlen = copy_text(error_text(errorcode), string, MPI_MAX_ERROR_STRING);
}

void add_error_class(int* errorclass) { *errorclass = AddedCodes::all().add(std::nullopt); }

void add_error_code(int errorclass, int* errorcode) {
  int own_class = 0;
  error_class(errorclass, &own_class);
  if (own_class != errorclass) fail(MPI_ERR_ARG, "{} is an error code, and not a class", errorclass);
  *errorcode = AddedCodes::all().add(errorclass);
}

void add_error_string(int errorcode, const char* string) { AddedCodes::all().set_text(errorcode, string); }

void remove_error_class(int errorclass) { AddedCodes::all().remove(errorclass, true); }
void remove_error_code(int errorcode) { AddedCodes::all().remove(errorcode, false); }
void remove_error_string(int errorcode) { AddedCodes::all().set_text(errorcode, {}); }

void delete_error_class(int errorclass) { remove_error_class(errorclass); }
void delete_error_code(int errorcode) { remove_error_code(errorcode); }
void delete_error_string(int errorcode) { remove_error_string(errorcode); }

}  // namespace troupe::mpi
