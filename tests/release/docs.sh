#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"
pages=("$SOURCE/README.md" "$SOURCE/CHANGELOG.md" "$SOURCE"/docs/*.md)
fence='```'

anchors_of() { sed -nE 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

test_links_lead_somewhere() {
  local page link target count=0
  for page in "${pages[@]}"; do
    while read -r link; do
      target=$page
      [[ $link == \#* ]] || target=$(dirname "$page")/${link%%#*}
      [[ -e $target ]] || fail "$page links to $link, which is not there"
      [[ $link != *\#* ]] || grep -qxF -- "${link#*#}" <<<"$(anchors_of "$target")" ||
        fail "$page links to $link, which has no such heading"
      count=$((count + 1))
    done < <(sed "/^$fence/,/^$fence/d" "$page" | grep -oE '\]\([^): ]+\)' | sed -E 's/^..|.$//g')
  done
  ((count > 100)) || fail "only $count links were found"
}

test_the_readme_lists_every_page() {
  for page in "${pages[@]:2}"; do expect_in "$SOURCE/README.md" "(docs/$(basename "$page"))"; done
}

test_the_packages_to_build_with_are_those_that_dev_installs() {
  expect_equal "$(sed -n '/^sudo apt-get install g++/,/^```/p' "$SOURCE/docs/installing.md" | tr -d '`\134' | xargs)" \
    "sudo apt-get install $(sed -n '/^build_packages=(/,/)/p' "$SOURCE/dev" | sed 's/.*(//; s/)//' | xargs)"
}

run_test "$@"
