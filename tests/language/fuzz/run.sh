#!/bin/bash
# Fuzzes the parser and the front end with libFuzzer under ASan and UBSan, starting from the language tests' kernels.
#
#     tests/language/fuzz/run.sh FOLDER [LIBFUZZER OPTIONS...]
#
# FOLDER keeps the build, the corpus and any findings. It needs clang++, and a Python that can run the tests.
set -euo pipefail
root=$(cd "$(dirname "$0")/../../.." && pwd)
mkdir -p "$1/corpus" && cd "$1" && shift

{ printf 'R"python('; cat "$root/src/frontend/library/standard.py"; printf ')python"\n'; } > standard_source.inc
objects=()
for source in $(find "$root"/src/{support,ir,syntax,frontend} "$root/tests/language/fuzz" -name '*.cpp'); do
  objects+=("$(echo "${source#"$root"/}" | tr / _).o")
  ${CXX:-clang++} -std=c++20 -gline-tables-only -I"$root/src" -I. -fsanitize=fuzzer-no-link,address,undefined \
    -fno-sanitize-recover=all -c "$source" -o "${objects[-1]}"
done
${CXX:-clang++} -fsanitize=fuzzer,address,undefined "${objects[@]}" -lfmt -o fuzzer

PYTHONPATH="$root/python:$root/tests" ${PYTHON:-python3} "$root/tests/language/fuzz/seeds.py" corpus
./fuzzer corpus -max_len=2000 -max_total_time=60 -close_fd_mask=1 -print_funcs=0 "$@"
