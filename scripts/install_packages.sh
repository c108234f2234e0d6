#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing, and no others. It stops
# rather than remove a package that conflicts with them.
set -euo pipefail

if ! command -v dpkg-query > /dev/null; then
  echo "This is not Debian or Ubuntu; assuming that the equivalents of these are installed: $*" >&2
  exit 0
fi

missing=()
for package in "$@"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2> /dev/null || true)
  if ! grep --quiet --line-regexp installed <<< "$status"; then
    missing+=("$package")
  fi
done
if ((${#missing[@]} == 0)); then
  exit 0
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
if ((EUID != 0)); then
  apt=(sudo "${apt[@]}")
fi
echo "Installing ${missing[*]}"
"${apt[@]}" update
"${apt[@]}" install --yes --no-remove --no-install-recommends "${missing[@]}"
