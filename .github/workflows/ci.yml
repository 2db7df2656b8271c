name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    # The suite makes network namespaces, and so needs root.
    container:
      image: node:22-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/test

  # The full suite needs Linux. These run each crate's own tests and the walk in crates/cli/tests/smoke.rs, and raise a dialog.
  others:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      # Migrations are known by their checksums, and some tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install ${{ env.RUSTUP_TOOLCHAIN }} --profile minimal --component clippy
      - run: cargo clippy --locked --workspace --exclude countersign-tests --all-targets -- -D warnings
      - run: cargo build --locked --workspace --exclude countersign-tests
      - run: cargo test --locked --workspace --exclude countersign-tests --no-fail-fast
      - name: Raise a real dialog
        if: ${{ !cancelled() }}
        shell: bash
        run: scripts/raise-dialog target/debug dialog.png
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: dialog-${{ matrix.system }}
          path: dialog.png
