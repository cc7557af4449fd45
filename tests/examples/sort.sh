#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"

# Reads the file to sort from standard input.
expect_like_sort() {
  cat >input
  sort input >expected
  for ranks in 1 2 5; do
    expect_status 0 troupe run -n $ranks -- troupe-sort input
    cmp out expected || fail "on $ranks ranks"
  done
}

test_prose() {
  expect_like_sort <"$TEXT"
}

test_fewer_lines_than_ranks() {
  for bytes in '' '\n' 'a' 'b\na' '\n\n\n' 'b\n\na\n'; do expect_like_sort < <(printf '%b' "$bytes"); done
}

test_bytes_are_only_bytes() {
  expect_like_sort < <(printf '\xef\xbb\xbfmark\r\nb\r\nb\nb\tc\na\0z\na\0b\na\n\xff\xfe\n\xc3\xa9\nz\rcr\n\x01')
}

test_random_bytes() {
  expect_like_sort < <(seq 300000 | gzip -1n)
}

test_lines_longer_than_a_slice() {
  long=$(head -c 2000000 /dev/zero | tr '\0' x)
  expect_like_sort < <(printf '%s\n' "${long}b" y "${long}a" "$long" w)
}

test_many_duplicates() {
  expect_like_sort < <(seq 100000 | cut -c 1)
  expect_like_sort < <(seq 100000 | sed 's/.*/same/')
}

test_sorts_a_file_onto_itself() {
  cp "$TEXT" 'my text'
  expect_status 0 troupe run -n 3 -- troupe-sort 'my text' 'my text'
  sort "$TEXT" | cmp - 'my text'
}

test_needs_no_launcher() {
  troupe-sort "$TEXT" | cmp - <(sort "$TEXT")
}

test_names_what_it_cannot_read_or_write() {
  expect_status 1 troupe run -n 2 -- troupe-sort missing
  expect_in err "cannot read missing: No such file"
  expect_status 1 troupe-sort .
  expect_in err ". is not a regular file"
  expect_status 1 troupe run -n 2 -- troupe-sort "$TEXT" nowhere/sorted
  expect_in err "cannot write nowhere/sorted: No such file"
  expect_status 1 troupe run -n 2 -- troupe-sort "$TEXT" /dev/full
  expect_in err "No space left"
  expect_status 2 troupe-sort
  expect_in err usage
}

test_refuses_copies_that_differ() {
  seq 10 >copy.0
  seq 11 >copy.1
  # shellcheck disable=SC2016
  expect_status 1 troupe run -n 2 -- sh -c 'exec troupe-sort copy.$RANK'
  expect_in err "differs in size between ranks"
}

run_test "$@"
