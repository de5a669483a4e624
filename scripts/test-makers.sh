#!/usr/bin/env bash
# Runs the OpenCL driver's tests on two other makers' drivers that need no card: Mesa's Rusticl on llvmpipe, and Intel's
# CPU runtime, which micromamba installs unless scripts/test-sycl.sh has done so.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

# Usage: test_on NAME VARIABLE=VALUE...
test_on() {
    echo "On $1"
    env -u OCL_ICD_FILENAMES "${@:2}" build/bin/chorus run --quiet --clone 2 --split always \
        build/bin/chorus-client-tests --gtest_brief=1
    env -u OCL_ICD_FILENAMES "${@:2}" build/bin/chorus run --quiet --no-zero-copy \
        build/bin/chorus-client-tests --gtest_brief=1 --gtest_filter='-*.Warnings*'  # Rusticl keeps none
}

install_missing mesa-opencl-icd
test_on Rusticl OCL_ICD_VENDORS=libRusticlOpenCL.so.1 LP_CL=1 RUSTICL_ENABLE=llvmpipe

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/chorus-dpcpp
if [[ ! -d $prefix/etc/OpenCL/vendors ]]; then
    prefix=${prefix%/*}/chorus-intel-opencl
    echo "Installing Intel's CPU runtime in $prefix"
    [[ -d $prefix ]] || micromamba create -y -q -p "$prefix" -c conda-forge intel-opencl-rt
fi
test_on "Intel's CPU runtime" "LD_LIBRARY_PATH=$prefix/lib" "OCL_ICD_VENDORS=$prefix/etc/OpenCL/vendors"
