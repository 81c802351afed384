#!/usr/bin/env bash
# Builds infra/program/registry.so, to the same bytes each time, and lists what it was built from in registry.sum.
# Needs Linux, Rust 1.95.0 and micromamba, or else rustup's rust-src. It installs the linker under .tools/.
set -euo pipefail
cd "$(dirname "$0")/program"

rust=1.95.0
tools=$(cd ../.. && pwd)/.tools

if [[ $(rustc --version) != "rustc $rust "* ]]; then
	echo "This needs Rust $rust: run 'rustup toolchain install $rust -c rust-src', and set RUSTUP_TOOLCHAIN=$rust." >&2
	exit 1
fi
sysroot=$(rustc --print sysroot)

# The linker uses the compiler's own LLVM.
if [[ ! -x $tools/sbpf-linker/bin/sbpf-linker ]]; then
	RUSTFLAGS="-Clink-arg=$sysroot/lib/libLLVM.so.22.1-rust-$rust-stable -Clink-arg=-Wl,-rpath,$sysroot/lib" \
		cargo install sbpf-linker@0.2.6 --locked --debug --root "$tools/sbpf-linker" \
		--no-default-features --features bpf-linker/llvm-22,bpf-linker/no-llvm-linking
fi

# The target has no prebuilt core library, so cargo needs its source.
library=$sysroot/lib/rustlib/src/rust/library
if [[ ! -d $library ]]; then
	library=$tools/rust-src/lib/rustlib/src/rust/library
	[[ -d $library ]] || micromamba create --yes --prefix "$tools/rust-src" --channel conda-forge --no-deps "rust-src=$rust"
fi

unset RUSTFLAGS # It would replace the flags in .cargo/config.toml.
PATH=$tools/sbpf-linker/bin:$PATH RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$library \
	cargo build --locked --release --target bpfel-unknown-none -Zbuild-std=core --target-dir "$tools/program"
install -m 644 "$tools/program/bpfel-unknown-none/release/libshinedm_registry.so" registry.so
LC_ALL=C
sha256sum .cargo/config.toml Cargo.lock Cargo.toml src/*.rs registry.so >registry.sum
