#!/usr/bin/env bash
# Checks the two promises of docs/compatibility.md: a public name may be removed only with an upgrade step in
# the changelog, and a stored file must always open. released/ lists the last release's names, and has files
# that it stored.
released=$(realpath "$(dirname "$0")/released")
source "$(dirname "$0")/../support/common.sh"

# Lists a library's functions by name only, because a new parameter with a default breaks no program.
functions_of() {
  nm --dynamic --defined-only --demangle "$1" | awk '$2 == "T"' | cut -d ' ' -f 3- |
    sed -E 's/\(.*//; s/troupe:://g; s/\[abi:cxx11\]//g'
}

# Lists the flags of the subcommand that the arguments name, and of those below it.
flags_of() {
  local help subcommand
  help=$(troupe "$@" --help)
  sed -nE '/^Options:/,/^$/ s/^  (-[^ ]+).*/\1/p' <<<"$help" | tr , '\n' | sed "s/^/troupe ${*:+$* }/"
  while read -r subcommand; do
    flags_of "$@" "$subcommand"
  done < <(sed -nE '/^Subcommands:/,/^$/ s/^  ([a-z_]+).*/\1/p' <<<"$help")
}

variables() {
  (cd "$SOURCE" && grep -rhoE --include='*.[ch]pp' --include='*.py' '"TROUPE_[A-Z_]+"' \
    platform transport actors api cli) | tr -d '"' | sort -u
}

# broken_promises RECORD CHANGELOG prints each name in the record that standard input lacks, unless an upgrade
# step in the changelog mentions it.
broken_promises() {
  local name steps
  steps=$(awk -v RS='\n- |\n\n' '/\*\*Upgrade:\*\*/' "$2")
  sort -u | comm -13 - <(sort -u "$1") | while read -r name; do
    [[ $steps == *"\`$name\`"* ]] || echo "$name"
  done
}

expect_kept() {
  broken_promises "$released/$1" "$SOURCE/CHANGELOG.md" >out
  [[ ! -s out ]] || fail "these were released and are gone. Bring them back, or give the upgrade step in CHANGELOG.md"
}

test_functions_stay() {
  { functions_of "$LIBRARY" && functions_of "$HCCL_LIBRARY"; } | expect_kept functions.txt
}

test_flags_stay() {
  flags_of | expect_kept flags.txt
}

test_variables_stay() {
  variables | expect_kept variables.txt
}

test_a_name_may_go_only_with_an_upgrade_step() {
  printf '%s\n' kept explained mentioned forgotten >record
  # shellcheck disable=SC2016
  printf '%s\n' '- `mentioned` is gone.' '- `explained` is gone.' '  **Upgrade:** call `new`.' >changelog
  expect_equal "$(printf '%s\n' kept new | broken_promises record changelog | xargs)" "forgotten mentioned"
}

test_every_variable_is_known_and_documented() {
  local name empty=()
  for name in $(variables); do
    expect_in "$SOURCE/docs/settings.md" "\`$name\`"
    empty+=("$name=")
  done
  expect_status 0 env -i "${empty[@]}" "$(command -v troupe)" plan barrier --shape 1x2
  expect_equal "$(<err)" ""
}

test_a_misspelt_variable_is_named() {
  local warning="TROUPE_TIMOUT is set, but Troupe has no such variable; did you mean TROUPE_TIMEOUT?"
  export TROUPE_TIMOUT=5
  expect_status 0 troupe bench all_reduce -p 2 -b 64 -e 64 -n 1 -w 1
  expect_in err "$warning"
  expect_status 0 troupe plan barrier --shape 1x2
  expect_in err "$warning"
  expect_status 1 troupe status "nobody-$$" --wait 0
  expect_equal "$(grep -cF "$warning" err)" 1
}

test_a_misspelt_value_is_named() {
  local setting
  for setting in TRANSPORT=tpc TIMEOUT=soon PEER_TIMEOUT=1O LOG=wran DISPATCH=mialbox ENGINE=hots CHIP=Acsend910 \
    ALGORITHM=all_reduce=rign ALGORITHM=al_reduce=ring PLATFORM=chunk_byte=1K PLATFORM=chunk_bytes=1Q \
    VERBS_GID_INDEX=one; do
    expect_status 2 env "TROUPE_$setting" troupe bench all_reduce -p 1 -b 64 -e 64 -n 1 -w 1
    expect_in err "TROUPE_${setting%%=*}"
  done
}

test_tuning_and_chip_files_of_version_1_still_count() {
  TROUPE_TUNING=$released/tuning-1.json expect_status 0 troupe plan all_reduce --bytes 4K --shape 1x4 \
    --chip "$released/chip-1.json"
  expect_in out "chosen by  tuning file"
  expect_in out "algorithm  double_binary_tree"
}

run_test "$@"
