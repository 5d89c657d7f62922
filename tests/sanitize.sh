#!/usr/bin/env bash
# sanitize.sh [ARG...]: runs the unit tests, and with them the fault simulation, under the address and
# undefined-behaviour sanitizers. Arguments go to Catch2.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -S . -B build/sanitize -G Ninja -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS="-O0 -g1 -D_GLIBCXX_ASSERTIONS \
  -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all" >/dev/null
cmake --build build/sanitize --parallel "$(nproc)" --target unit_tests
UBSAN_OPTIONS=print_stacktrace=1 build/sanitize/tests/unit_tests "$@"
