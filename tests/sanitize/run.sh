#!/usr/bin/env bash
# usage: run.sh address|thread BUILD_DIR JOBS [CTEST FLAGS]
# Runs the tests that are worth their time under that sanitizer. A report from any process fails the run.
set -euo pipefail
sanitizer=$1 build=$2 jobs=$3
shift 3

# Between them the two runs cover both transports with both kinds of dispatch.
if [[ $sanitizer == address ]]; then
  mistakes=(overrun overflow)
  left_out=(shm_direct tcp_mailbox threads_tcp processes_tcp)
else
  mistakes=(race)
  # One test counts threads, and this sanitizer starts its own. The others vary the plans, not the threads.
  left_out=(shm_mailbox tcp_direct LeaveNoDescriptorThreadOrSharedMemoryBehind Topologies EveryAlgorithm)
  # Of the GPU tests, it needs only those whose ranks are threads that share their buffers.
  left_out+=(processes_ threads_tcp)
  # This sanitizer lets no child of a process with several threads start a thread.
  left_out+=(AForkedChildHasItsOwnEngine)
  # These vary the layout of the data, not the threads.
  left_out+=('^mpi\..*datatypes')
fi
mapfile -t -O ${#left_out[@]} left_out < <(grep -v -e '^#' -e '^$' "$(dirname "$0")/left_out.txt")

any_of() {
  local IFS='|'
  echo "($*)"
}

# CMakeLists.txt in this folder chooses the programs.
mapfile -t programs <"$build/tests/sanitize/programs.txt"

# Some tests' children become another user.
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports"
export TEST_SANITIZED=1
export ASAN_OPTIONS=log_path=$reports/report
export UBSAN_OPTIONS=log_path=$reports/report:print_stacktrace=1
suppressions=$(realpath "$(dirname "$0")/thread.supp")
export TSAN_OPTIONS=log_path=$reports/report:suppressions=$suppressions

has_reports() { grep -qrE 'ERROR: |WARNING: ThreadSanitizer|runtime error' "$reports"; }

for mistake in "${mistakes[@]}"; do
  "$build/tests/sanitize/sanitizer_canary" "$mistake"
  has_reports || { echo "sanitize: the planted $mistake went unreported" >&2 && exit 1; }
  rm "$reports"/*
done

status=0
ctest --test-dir "$build" -j "$jobs" --output-on-failure --no-tests=error \
  -L "^$(any_of "${programs[@]}")\$" -E "$(any_of "${left_out[@]}")" "$@" || status=$?
if has_reports; then
  tail -vn +1 "$reports"/*
  exit 1
fi
exit $status
