#!/bin/sh
# Rebuilds the objects in this folder. Each runs on both x86-64 and arm64.
set -eu
cd "$(dirname "$0")"
for source in *.c; do
	clang -target bpfel -O2 -g -Wall -Werror -fdebug-compilation-dir=. -I ../internal/bpfcc/include -c "$source" -o "${source%.c}.o"
	llvm-strip -g "${source%.c}.o" # drops DWARF and keeps BTF
done
