#!/usr/bin/env bash
# run.sh [SECONDS] [TARGET...]: fuzzes each target, by default all of them for five minutes each.
#
# A target is a folder of seeds/. Its corpus, its log and any input that breaks it go to build/fuzz/TARGET.
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:-300}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls tests/fuzz/seeds)

cmake -S . -B build/fuzz -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
  -DCMAKE_BUILD_TYPE=Fuzz -DEBB_FUZZ=ON >/dev/null
cmake --build build/fuzz --parallel "$(nproc)" --target fuzz

status=0
for target in "${targets[@]}"; do
  out=build/fuzz/$target
  mkdir -p "$out/corpus"
  if EBB_FUZZ_TARGET=$target build/fuzz/tests/fuzz -max_total_time="$seconds" -max_len=16384 -timeout=60 \
    -artifact_prefix="$out/" "$out/corpus" "tests/fuzz/seeds/$target" 2>"$out/log"; then
    echo "$target: $(tail -1 "$out/log")"
  else
    tail -40 "$out/log"
    echo "$target: FAILED"
    status=1
  fi
done
exit $status
