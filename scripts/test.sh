#!/usr/bin/env bash
# With no argument, builds Chorus and runs its tests. Otherwise runs the named stages, or with --rest all the others.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

# These only repeat, many thousand times and on one thread, what other tests do under the sanitizers.
long_simulations='Balance.NoJob*:Iteration.AChatty*:Iteration.DataLeaves*:Model.AnyFault*'
long_simulations+=':Scenarios.*:Tuning.AStencil*:Streams.Speeds*:Streams.FramesFollow*:Streams.ADeviceThatCosts*'

# These repeat a test under further options, through code that its other runs take under the sanitizers.
further_options='client-tests:(in-place|unforced|verifying|evicting|rocm|rusticl|intel|too-large)|rank-tests:3'

build() {
    cmake --preset "$1" --log-level=WARNING >/dev/null
    cmake --build --preset "$1" --parallel "$(nproc)" "${@:2}"
}

# Runs a test program on all cores, in more shares than there are cores, since some tests are far longer than others.
in_shards() {
    local shares=$((4 * $(nproc)))
    seq 0 $((shares - 1)) |
        GTEST_TOTAL_SHARDS=$shares xargs -P "$(nproc)" -I SHARE env GTEST_SHARD_INDEX=SHARE "$@" --gtest_brief=1
}

stage_format() {
    find bench examples include src tests tools -name '*.[ch]pp' -print0 | xargs -0 clang-format-16 --dry-run --Werror
    shellcheck -x scripts/*.sh packaging/*.bash .ci/run
    local tools=build/python-tools/bin
    if [[ ! -x $tools/mypy ]]; then
        echo "Installing ruff and mypy in ${tools%/bin}"
        /usr/bin/python3 -m venv "${tools%/bin}"
        $tools/pip install --quiet 'ruff==0.6.9' 'mypy==1.11.2'
    fi
    $tools/ruff check --quiet --no-cache examples python scripts tests
    $tools/ruff format --quiet --no-cache --diff examples python scripts tests
    $tools/mypy --strict --ignore-missing-imports --cache-dir=build/mypy examples python scripts
}

# Each target's sources are built joined, which hides a missing include of Chorus's own headers. The libraries' headers
# are precompiled here, since parsing them for each source would take most of the time.
stage_separate() {
    local flags=(-std=c++20 -DFMT_SHARED -Iinclude -Isrc '-DCHORUS_VERSION=""')
    cmake --preset test --log-level=WARNING >/dev/null
    printf '#include <%s>\n' bits/stdc++.h absl/container/inlined_vector.h fmt/format.h nlohmann/json.hpp |
        clang++-16 "${flags[@]}" -fpch-instantiate-templates -x c++-header - -o build/libraries.pch
    find src -name '*.cpp' -not -path '*/mpi/*' -print0 | xargs -0 -P "$(nproc)" -n 8 clang++-16 "${flags[@]}" \
        -Ibuild/src/embedded/chorus_{providers,runtime} -include-pch build/libraries.pch -fsyntax-only
}

stage_release() {
    # Ubuntu has Chromium only as a snap, so there the test of the page is skipped.
    if apt-cache show chromium-headless-shell &>/dev/null; then install_missing chromium-headless-shell fonts-dejavu-core; fi
    build test
    ctest --test-dir build --output-on-failure --parallel "$(nproc)"
}

stage_install() {
    build test
    scripts/test-install.sh
}

stage_clients() {
    build test --target chorus-command chorus-analyze
    /usr/bin/python3 tests/clients/clients.py --quick build/bin/chorus
    /usr/bin/python3 tests/clients/clients.py --quick --defaults build/bin/chorus
}

stage_asan() {
    build asan --target chorus-simulated-tests
    in_shards build-asan/bin/chorus-simulated-tests --gtest_filter="-$long_simulations"
}

# The analyzer is a process whose failure only keeps launches whole, so the sanitizers' reports go to files.
stage_asan-drivers() {
    build asan
    local reports=$PWD/build-asan/reports status=0
    rm -rf "$reports" && mkdir "$reports"
    # Drivers keep their compilers' memory for good, so leaks are looked for only where none is loaded. LLVM's headers
    # poison memory that its uninstrumented library then hands out.
    ASAN_OPTIONS="detect_leaks=0:protect_shadow_gap=0:allow_user_poisoning=0:log_path='$reports/asan'" \
        UBSAN_OPTIONS="log_path='$reports/ubsan'" \
        ctest --test-dir build-asan --output-on-failure --parallel "$(nproc)" \
        --exclude-regex "simulated|$further_options" || status=$?
    if compgen -G "$reports/*" >/dev/null; then cat "$reports"/* && status=1; fi
    return $status
}

# Older sanitizer runtimes cannot cope with the address randomisation of newer kernels.
fixed_addresses=(setarch --addr-no-randomize)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()

# When a loaded library's thread-local block happens to lie 16 bytes into a page, LLVM 16's ThreadSanitizer takes the
# bytes before it for its bounds, and aborts (google/sanitizers#1409). It sees the block through malloc anyway.
export TSAN_OPTIONS="intercept_tls_get_addr=0:${TSAN_OPTIONS:-}"

stage_tsan() {
    build tsan --target chorus-simulated-tests
    in_shards "${fixed_addresses[@]}" build-tsan/bin/chorus-simulated-tests \
        --gtest_filter="-$long_simulations:Model.AnyProgram*"  # its sibling does the same on several threads
}

# The OpenCL driver's own tests, which cover its event graph. PoCL is not instrumented, but its locks are seen.
stage_tsan-icd() {
    build test --target chorus-analyze
    build tsan --target chorus-client-tests
    CHORUS_ANALYZER=$PWD/build/bin/chorus-analyze "${fixed_addresses[@]}" \
        ctest --test-dir build-tsan --output-on-failure --parallel "$(nproc)" --tests-regex client --no-tests=error \
        --exclude-regex "$further_options|client-tests:as-written"
}

# It reads the build's own units, each of which includes a target's sources, so that headers are parsed few times.
stage_tidy() {
    cmake --preset test --log-level=WARNING >/dev/null
    # Version 22 skips the system's headers, which makes it four times as fast. Ubuntu 24.04 lacks it.
    local tidy=clang-tidy-22
    apt-cache show $tidy &>/dev/null || command -v $tidy >/dev/null || tidy=clang-tidy-16
    install_missing $tidy
    # libstdc++ 12 calls a deprecated function of its own. The build still refuses such calls in Chorus.
    run-$tidy -quiet -j "$(nproc)" -p build -config-file .clang-tidy \
        -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-deprecated-declarations |
        { grep -Ev "$tidy |^$|warnings generated" || true; }
}

stage_fetch() {
    CXX=clang++-16 scripts/test-install.sh --fetch
}

stage_makers() {
    build test --target chorus-command chorus-analyze chorus-client-tests
    scripts/test-makers.sh
}

stage_python() {
    scripts/test-python.sh
}

stage_sycl() {
    scripts/test-sycl.sh
}

rest=(format install clients tidy asan asan-drivers tsan tsan-icd sycl makers fetch python separate)
stages=("${@:-release}")
[[ $* != --rest ]] || stages=("${rest[@]}")
for stage in "${stages[@]}"; do
    if ! declare -F "stage_$stage" >/dev/null; then
        echo "Usage: $0 [--rest | STAGE...], of these: release ${rest[*]}" >&2
        exit 2
    fi
done

install_missing "${test_packages[@]}"
for stage in "${stages[@]}"; do
    echo "== $stage (at $SECONDS s)"
    "stage_$stage"
done
echo "Passed in $SECONDS s: ${stages[*]}"
