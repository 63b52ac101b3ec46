#!/usr/bin/env bash
# Usage: crates/fuzz/run.sh [SECONDS [TARGET]...]
# Fuzzes each target (by default all, for ten minutes each), and fails if any has a fault.
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:-600}
targets=("${@:2}")
[ $# -gt 1 ] || targets=(ptx fatbin protocol recording expressions suppressions)
work=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
host=$(rustc --print host-tuple)

# Naming the host keeps the instrumentation out of build scripts.
coverage=(level=4 inline-8bit-counters pc-table trace-compares)
RUSTFLAGS="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
  cargo build --package warpstep-fuzz --example fuzzer --features libfuzzer --profile fuzz --target "$host"

status=0
for target in "${targets[@]}"; do
  mkdir -p "$work/fuzzing/$target"
  cd "$work/fuzzing/$target"
  rm -rf faults
  # Its status is that of its last job, so the faults decide.
  time WARPSTEP_FUZZ=$target "$work/$host/fuzz/examples/fuzzer" corpus -artifact_prefix=faults/ \
    -fork=1 -entropic_scale_per_exec_time=1 -ignore_crashes=1 -ignore_ooms=1 -ignore_timeouts=1 -max_total_time="$seconds" \
    -timeout=60 -report_slow_units=60 -rss_limit_mb=4096 -malloc_limit_mb=4096 >log 2>&1 || true
  echo "$target: $(grep '^#' log | tail -n 1)"
  if ! grep -q '^#' log || [ -n "$(ls faults)" ]; then
    echo "$target failed; see $PWD/log and $PWD/faults"
    status=1
  fi
done
exit $status
