#!/usr/bin/env bash
# Builds Chorus, blurs a picture on all devices, and shows what each did and what that gained.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

usage="Usage: $0 [IN.png [OUT.png]]"
if [[ ${1-} == -h || ${1-} == --help ]]; then
    echo "$usage"
    exit
elif (($# > 2)); then
    echo "$usage" >&2
    exit 2
elif (($# > 0)) && [[ ! -f $1 || ! -r $1 ]]; then
    echo "$0: cannot read the file $1" >&2
    exit 1
fi

install_missing "${build_packages[@]}"
echo "Building in $root/build"
(cd "$root" && cmake --preset default --log-level=WARNING >/dev/null && cmake --build build --parallel "$(nproc)")
bin=$root/build/bin

devices=$("$bin/chorus" devices --json)
if [[ -z ${CHORUS_DEVICES-} && $devices != *'"type": "gpu"'* ]]; then
    units=$(sed -n 's/.*"compute_units": \([0-9]*\).*/\1/p;T;q' <<<"$devices")
    parts=$((units % 4 == 0 ? 4 : 2))
    if ((units > 1)); then
        echo "There is no GPU, so the CPU runs as $parts sub-devices."
        export CHORUS_DEVICES=cpu/$parts
    fi
fi

if (($# > 0)); then
    "$bin/chorus-example-blur" -- "$1" "${2-$root/build/blurred.png}"
else
    (cd "$root/build" && "$bin/chorus-example-blur")
fi
echo
echo "Timing it, once warm, against the best device alone:"
"$bin/chorus" bench blur --no-baselines --seconds 2 --size 1920x1080 ${1+"--picture=$1"}
echo
echo "A plain OpenCL program that knows nothing of Chorus, under chorus run:"
printf '%s\n' Chorus julia 1024 1 | "$bin/chorus" run "$bin/chorus-unmodified" >/dev/null
