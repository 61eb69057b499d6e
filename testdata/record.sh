#!/bin/sh
# Makes perf.data and jit-PID.dump in this folder anew. Needs x86-64, gcc, perf and root.
#
# A recording holds the host name, paths and command line, so this one is made in a neutral folder,
# with an empty environment and in a namespace that has its own host name.
set -eu

testdata=$(cd "$(dirname "$0")" && pwd)
work=/tmp/tinyjit
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"

# Compiled under this name, the dump's lines lead to the source from the top of the checkout.
mkdir testdata
cp "$testdata/tinyjit.c" testdata/
gcc -O1 -fno-omit-frame-pointer -o tinyjit testdata/tinyjit.c

env -i PATH=/usr/bin:/bin HOME="$work" unshare --uts sh -ec '
    hostname example
    perf record -k mono -e cpu-clock:u -F 499 -g --no-bpf-event -o perf.data ./tinyjit'

rm -f "$testdata"/jit-*.dump
install -m 644 perf.data jit-*.dump "$testdata"
