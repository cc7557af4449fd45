#!/usr/bin/env bash
# Which folder may include what: the table in docs/architecture.md.
source "$(dirname "$0")/../support/common.sh"

below_actors="messages platform fsm algorithms transport"
declare -A may_use=(
  [include]=""
  [messages]="messages fmt nlohmann"
  [platform]="platform messages fmt nlohmann hwloc hwy xxhash microhttpd"
  [fsm]="fsm messages fmt"
  [algorithms]="algorithms messages platform fmt"
  [transport]="transport fsm messages platform fmt asio sodium openssl infiniband"
  [actors]="actors $below_actors fmt nlohmann asio caf"
  [api]="api actors $below_actors fmt"
  [api/hccl]=""
  [api/mpi]="fmt"
  [api/python]="nanobind"
  [cli]="cli algorithms messages platform fmt nlohmann CLI"
  [examples]=""
)
governed="$(printf '%s|' "${!may_use[@]}")tests|bench|fmt|nlohmann|hwloc|hwy|xxhash|microhttpd|asio|sodium|openssl|infiniband|caf|nanobind|CLI"

# Prints each include under the current folder that breaks the rules. Any folder may use the public headers.
breaches() {
  local file line folder used
  local pattern="include *[<\"](\.\./)*($governed)(/|\.h)"
  while IFS=: read -r file line; do
    [[ $line =~ $pattern ]] || continue
    used=${BASH_REMATCH[2]}
    folder=${file%%/*}
    [[ $file != api/hccl/* && $file != api/mpi/* && $file != api/python/* ]] || folder=$(cut -d/ -f1,2 <<<"$file")
    [[ " ${may_use[$folder]} " == *" $used "* ]] || echo "$file may not use $used"
  done < <(grep -rE --include='*.[ch]' --include='*.[ch]pp' '^ *# *include' "${!may_use[@]}" | sort -u)
}

test_folders_use_only_what_they_may() {
  expect_equal "$(cd "$SOURCE" && breaches)" ""
}

test_a_breach_is_found() {
  mkdir -p "${!may_use[@]}"
  echo '#include "transport/link.hpp"' | tee fsm/a.hpp >actors/a.hpp
  echo '#include <caf/all.hpp>' | tee api/b.cpp >actors/b.cpp
  echo '#include <asio.hpp>' >include/c.hpp
  echo '#include "../../api/communicator/member.hpp"' >api/hccl/d.cpp
  echo '#include "platform/os/system.hpp"' >api/mpi/e.cpp
  expect_equal "$(breaches)" "\
api/b.cpp may not use caf
api/hccl/d.cpp may not use api
api/mpi/e.cpp may not use platform
fsm/a.hpp may not use transport
include/c.hpp may not use asio"
}

run_test "$@"
