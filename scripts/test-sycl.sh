#!/usr/bin/env bash
# Builds and runs the SYCL tests and the example, with --bench also the benchmark. SYCLCXX names the compiler;
# without that it takes icpx or acpp, or else installs DPC++ and Intel's CPU runtime (3.4 GB) with micromamba.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

if (($# > 1)) || [[ ${1:---bench} != --bench ]]; then
    echo "Usage: [SYCLCXX=COMPILER] $0 [--bench]" >&2
    exit 2
fi

compiler=${SYCLCXX:-$(command -v icpx || command -v acpp || true)}
if [[ -z $compiler ]]; then
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/chorus-dpcpp
    compiler=$prefix/bin/icpx
    if [[ ! -x $compiler ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "There is no SYCL compiler, and no micromamba to install one. Name yours with SYCLCXX." >&2
            exit 1
        fi
        echo "Installing DPC++ and Intel's CPU runtime in $prefix"
        micromamba create -y -q -p "$prefix" -c conda-forge dpcpp_linux-64 intel-opencl-rt
    fi
fi

# A compiler from conda-forge has its runtime, its driver and the libstdc++ that those need beside it.
prefix=$(dirname "$(dirname "$(command -v "$compiler")")")
in_its_environment=(env)
if [[ -d $prefix/conda-meta ]]; then
    in_its_environment+=("LD_LIBRARY_PATH=$prefix/lib" "OCL_ICD_VENDORS=$prefix/etc/OpenCL/vendors")
fi

install_missing "${test_packages[@]}"
cmake --preset test --log-level=WARNING >/dev/null
cmake --build --preset test --target chorus chorus_example_support

sycl_flags=(-DACPP_ALLOW_INSTANT_SUBMISSION=1)
[[ $compiler == *acpp ]] || sycl_flags=(-fsycl -fno-fast-math)

# Usage: build PROGRAM SOURCE LIBRARY...
build() {
    local flags=(-std=c++20 "${sycl_flags[@]}" -O2 -Wall -Wextra -Wshadow -Werror -Iinclude -Iexamples)
    echo "Building $1"
    "$compiler" "${flags[@]}" "$2" -o "build/bin/$1" "${@:3}" -Lbuild/lib -lchorus -Wl,-rpath,"\$ORIGIN/../lib"
}

support=(build/examples/libchorus_example_support.a -lpng -lfmt)
build chorus-sycl-tests tests/sycl/sycl_test.cpp -lgmock -lgtest -lgtest_main &
tests=$!
build chorus-example-sycl-blur examples/sycl/blur.cpp "${support[@]}"
wait $tests
"$compiler" -std=c++20 "${sycl_flags[@]}" -fsyntax-only -Iinclude -Itests build/tests/snippets/sycl.cpp

# The project's own build cannot see these sources. The linter reads them as plain C++, on the compiler's headers.
if command -v clang-tidy-22 >/dev/null && [[ -f $prefix/include/sycl/sycl.hpp ]]; then
    printf '%s\0' "$PWD"/{tests,examples,bench}/sycl/*.cpp |
        xargs -0 -P "$(nproc)" -I SOURCE clang-tidy-22 --quiet --config-file .clang-tidy SOURCE -- \
            -std=c++20 -w -isystem "$prefix/include" "-I$PWD/include" "-I$PWD/examples"
fi

"${in_its_environment[@]}" build/bin/chorus-sycl-tests --gtest_brief=1
(cd build && "${in_its_environment[@]}" bin/chorus-example-sycl-blur --no-zero-copy --split always --no-cache)
if (($# == 1)); then
    build chorus-sycl-bench bench/sycl/main.cpp "${support[@]}"
    "${in_its_environment[@]}" build/bin/chorus-sycl-bench
fi
