#!/usr/bin/env bash
# Runs Chorus outside the checkout: from a moved prefix and from the packages, or with --fetch in a project
# that fetches and builds the last commit. The test preset must have been built.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CHORUS_CACHE_DIR=$work/cache

# Usage: consume FOLDER CMAKE_ARGUMENT
consume() {
    cmake -S "$root/tests/consumer" -B "$1" -G Ninja "$2" --log-level=WARNING >/dev/null
    cmake --build "$1" --target consumer >/dev/null
    "$1/consumer"
}

if [[ ${1-} == --fetch ]]; then
    echo "Trying FetchContent"
    git init --quiet --bare origin.git
    git -C "$root" push --quiet "$work/origin.git" HEAD:refs/heads/main
    consume fetched "-DCHORUS_URL=file://$work/origin.git"
    exit
fi

try_prefix() {
    echo "Trying $1"
    consume "$(mktemp -d -p .)" "-DCMAKE_PREFIX_PATH=$1"
    "$1/bin/chorus" run --quiet --devices cpu --clone 2 --shares 1:1 --report report.json \
        /usr/bin/python3 "$root/examples/unmodified.py" >/dev/null
    /usr/bin/python3 -c 'import json; assert all(d["work_items"] > 0 for d in json.load(open("report.json"))["devices"])'
    "$1/bin/chorus" bench blur --size 64x64 --seconds 0 --no-baselines | grep -q "result checked"
}

cmake --install "$root/build" --prefix first >/dev/null
prefix="$work/moved prefix"
mv first "$prefix"
try_prefix "$prefix"
if { cat "$prefix"/lib/{cmake/chorus,pkgconfig}/* && readelf -d "$prefix"/{bin/*,lib/*.so}; } |
    grep -F -e "$root/build" -e "$root/include"; then
    echo "The installed tree names the checkout" >&2
    exit 1
fi
fence='```'
for page in "$prefix"/share/doc/choruscl/{README.md,docs/*.md}; do
    sed "/^$fence/,/^$fence/d" "$page" | { grep -oP '\]\(\K[^#)]+' || true; } | while read -r link; do
        [[ $link == http* || -e ${page%/*}/$link ]] || { echo "${page##*/} links to $link, which is not installed" >&2 && exit 1; }
    done
done
if nm -DC --defined-only "$prefix/lib/libchorus.so.0" | grep -v 'chorus::\|CHORUS_0$'; then
    echo "The library exports more than its API" >&2
    exit 1
fi
PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs chorus |
    xargs c++ -std=c++20 "$root/tests/consumer/main.cpp" -o by-pkg-config
LD_LIBRARY_PATH=$prefix/lib ./by-pkg-config
cmake -S "$prefix/share/doc/choruscl/examples" -B examples -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" >/dev/null
cmake --build examples --target chorus-example-vadd >/dev/null
examples/bin/chorus-example-vadd 1000 >/dev/null

completed() {
    # shellcheck source=packaging/completion.bash
    source "$prefix/share/bash-completion/completions/chorus"
    COMP_WORDS=(chorus "$@")
    COMP_CWORD=$#
    _chorus "$prefix/bin/chorus"
    echo "${COMPREPLY[*]}"
}
[[ $(completed doc) == doctor && $(completed view --fr) == --from && $(completed run --clo) == --clone ]]

cpack --config "$root/build/CPackConfig.cmake" -B packages >/dev/null
for package in packages/*.deb; do dpkg-deb --extract "$package" unpacked; done
try_prefix "$work/unpacked/usr"
needs=$(dpkg-deb --field packages/choruscl_*.deb Depends)
[[ $needs == *libclang-cpp* && $needs == *opencl-icd* && $needs != *mpi* ]]

echo "Chorus works where it is installed."
