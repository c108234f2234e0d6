#!/usr/bin/env bash
# Runs the fuzz targets that follow $1, each for $1 minutes, as many at once as there are cores. The
# corpus grows in build/corpus, and logs and the inputs that find a fault go to build/findings.
set -euo pipefail
cd "$(dirname "$0")/.."

minutes=$1
shift
mkdir -p build/findings

fuzz() {
  # A picture may honestly take 128 Mi pixels. For the rest, a large block is one that no limit saw.
  local most_megabytes=$([[ $1 == picture ]] && echo 2048 || echo 256)
  local status=0
  "build/fuzz/bin/fuzz_$1" -max_total_time=$((60 * $2)) -timeout=60 -max_len=32768 -entropic=0 \
    -malloc_limit_mb="$most_megabytes" -rss_limit_mb=4096 -artifact_prefix="build/findings/$1-" \
    "build/corpus/$1" "tests/data/fuzz/$1" 2> "build/findings/$1.log" || status=$?
  echo "$1: $(tail --lines 1 "build/findings/$1.log")"
  return "$status"
}
export -f fuzz
# Recording whole stacks would take a fifth of the time. An input can be run again without this.
export ASAN_OPTIONS=malloc_context_size=2 UBSAN_OPTIONS=print_stacktrace=1
printf '%s\n' "$@" | xargs --max-procs "$(nproc)" -I TARGET bash -c "fuzz TARGET $minutes"
