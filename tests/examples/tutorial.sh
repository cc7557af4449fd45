#!/usr/bin/env bash
# $SOURCE is the source tree, and $PROGRAMS the folder of the tutorial's programs.
source "$(dirname "$0")/../support/common.sh"
tutorial=$SOURCE/docs/tutorial.md

# Writes each of a page's blocks in this language to a file of its own, block-NN.
cut_blocks() {
  rm -f block-*
  awk -v fence="\`\`\`$2" '
    /^```/ { inside = $0 == fence; count += inside; next }
    inside { print > sprintf("block-%02d", count) }' "$1"
  [[ -e block-01 ]] || fail "$1 has no $2 block"
}

# Whether a block consists of whole lines from one of the tutorial's files. A source file counts only if it
# has been compiled.
is_quoted() {
  local file
  for file in "$SOURCE"/examples/tutorial/*."$2"; do
    [[ $2 != cpp || -x $PROGRAMS/$(basename "$file" .cpp) ]] || continue
    if [[ $'\n'$(<"$file")$'\n' == *$'\n'"$(<"$1")"$'\n'* ]]; then return; fi
  done
  return 1
}

expect_quoted() {
  cut_blocks "$1" "$2"
  for block in block-*; do
    is_quoted "$block" "$2" || fail "this block of $1 is in no file of examples/tutorial:"$'\n'"$(<"$block")"
  done
}

test_pages_quote_the_sources() {
  expect_quoted "$tutorial" cpp
  expect_quoted "$tutorial" json
  expect_quoted "$SOURCE/README.md" cpp
}

test_commands_print_what_the_page_shows() {
  # A gateway's name must be unique on the host, so each run uses its own.
  local rename="s/\bdemo\b/test-$$-$RANDOM/g" status
  sed "$rename" "$SOURCE/examples/tutorial/demo.json" >"$(sed "$rename" <<<demo.json)"
  sed "$rename" "$tutorial" >page
  ln -s "$PROGRAMS"/{first,tour,survive,post} .
  export TROUPE_RECORD=off
  cut_blocks page console
  for block in block-*; do
    status=0
    if grep -q "killed by signal 9" "$block"; then status=137; fi
    sed -n 's/^\$ //p' "$block" >commands
    expect_status $status bash -ec "trap 'jobs -pr | xargs -r kill -KILL' EXIT; source ./commands"
    # Lines from different processes come in any order.
    expect_equal "$(sort out err)" "$(grep -v '^\$ ' "$block" | sort)"
  done
}

test_the_readme_program_runs() {
  expect_status 0 troupe run -n 4 -- "$PROGRAMS/sum"
  expect_equal "$(sort out err)" "$(printf 'rank %d has 4\n' 0 1 2 3)"
}

run_test "$@"
