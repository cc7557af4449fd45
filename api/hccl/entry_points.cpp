#include "entry_points.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <system_error>
#include <troupe/error.hpp>

namespace troupe::hccl {
namespace {

// The text for aclGetRecentErrMsg. Its size is fixed, so that running out of memory can be reported too.
thread_local std::array<char, 2048> recent_error{};

HcclResult result_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::mismatch: return HCCL_E_PARA;
    case ErrorCode::timeout: return HCCL_E_TIMEOUT;
    case ErrorCode::peer_lost:
    case ErrorCode::peer_silent:
    case ErrorCode::aborted: return HCCL_E_REMOTE;
    case ErrorCode::cancelled:
    case ErrorCode::closed:
    case ErrorCode::limit: return HCCL_E_UNAVAIL;
    case ErrorCode::access_denied:
    case ErrorCode::protocol: return HCCL_E_NETWORK;
    case ErrorCode::system: return HCCL_E_SYSCALL;
    default: return HCCL_E_INTERNAL;
  }
}

void set_recent_error(const char* call, const char* cause) {
  std::snprintf(recent_error.data(), recent_error.size(), "%s: %s", call, cause);
}

}  // namespace

void check_range(const char* name, std::uint64_t value, std::uint64_t min, std::uint64_t max) {
  if (value < min || value > max) throw_invalid(name, " is ", value, ", but must be from ", min, " to ", max);
}

HcclError current_error(const char* timeout_variable) {
  try {
    throw;
  } catch (const HcclError& failure) {
    return failure;
  } catch (const Error& error) {
    constexpr std::string_view overridden = "timeout=";
    std::string cause = error.what();
    if (const std::size_t at = cause.find(overridden); at != std::string::npos)
      cause.replace(at, overridden.size(), timeout_variable);
    return {result_of(error.code()), cause};
  } catch (const std::bad_alloc&) {
    return {HCCL_E_OOM, "out of memory"};
  } catch (const std::system_error& error) {
    return {HCCL_E_SYSCALL, error.what()};
  } catch (const std::exception& error) {
    return {HCCL_E_INTERNAL, error.what()};
  }
}

HcclResult record_current_error(const char* call) noexcept {
  try {
    const HcclError failure = current_error();
    set_recent_error(call, failure.what());
    return failure.code;
  } catch (...) {
    set_recent_error(call, "out of memory");
    return HCCL_E_OOM;
  }
}

aclError acl_error_of(HcclResult result) {
  switch (result) {
    case HCCL_SUCCESS: return ACL_SUCCESS;
    case HCCL_E_PARA:
    case HCCL_E_PTR: return ACL_ERROR_INVALID_PARAM;
    case HCCL_E_OOM: return ACL_ERROR_BAD_ALLOC;
    case HCCL_E_NOT_SUPPORT: return ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
    case HCCL_E_TIMEOUT: return ACL_ERROR_RT_STREAM_SYNC_TIMEOUT;
    default: return ACL_ERROR_RT_FAILURE;
  }
}

HcclResult unsupported(const char* call, const char* feature) {
  std::snprintf(recent_error.data(), recent_error.size(), "%s: Troupe's HCCL API does not support %s", call,
                feature);
  return HCCL_E_NOT_SUPPORT;
}

std::uint64_t new_handle() {
  // Handles start above the small numbers that a program might pass by mistake.
  static std::atomic<std::uint64_t> next{0x10000};
  return next.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace troupe::hccl

using namespace troupe::hccl;

const char* aclGetRecentErrMsg() { return recent_error.data(); }

const char* HcclGetErrorString(HcclResult code) {
  static constexpr std::array meanings{"success",
                                       "bad argument",
                                       "null pointer",
                                       "memory fault",
                                       "internal error",
                                       "not supported",
                                       "not found",
                                       "resource unavailable",
                                       "system call failed",
                                       "timed out",
                                       "cannot open file",
                                       "cannot connect over TCP",
                                       "cannot connect over RoCE",
                                       "TCP transfer failed",
                                       "RoCE transfer failed",
                                       "runtime failed",
                                       "driver failed",
                                       "profiler failed",
                                       "CCE failed",
                                       "network failed",
                                       "try again",
                                       "another rank failed",
                                       "communicator is suspended",
                                       "retry failed",
                                       "out of memory"};
  static_assert(meanings.size() == HCCL_E_OOM + 1);
  if (code == HCCL_E_IN_STATUS) return "see the status";
  return static_cast<std::size_t>(code) < meanings.size() ? meanings[code] : "unknown result";
}
