# A tag such as v0.1.0 makes a draft release. CONTRIBUTING.md lists the secrets for signing.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  COUNTERSIGN_RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag is the workspace's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  linux:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The oldest C library that the app is to run with.
    container: debian:12
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: scripts/package app
      - run: scripts/package program
      - name: Start what was built
        run: |
          apt-get install -y ./target/package/Countersign_*.deb
          countersign --version
          countersign-desktop --version
          countersign-lite --version
          "target/package/countersign-linux-$(uname -m)" --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/package

  macos:
    needs: version
    strategy:
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "12.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # Apart from packing, so that no build script sees a secret.
      - run: cargo build --locked --release -p countersign -p countersign-desktop
      - run: scripts/package --no-build app
        env:
          APPLE_CERTIFICATE: ${{ secrets.APPLE_CERTIFICATE }}
          APPLE_CERTIFICATE_PASSWORD: ${{ secrets.APPLE_CERTIFICATE_PASSWORD }}
          APPLE_SIGNING_IDENTITY: ${{ secrets.APPLE_SIGNING_IDENTITY }}
          APPLE_ID: ${{ secrets.APPLE_ID }}
          APPLE_PASSWORD: ${{ secrets.APPLE_PASSWORD }}
          APPLE_TEAM_ID: ${{ secrets.APPLE_TEAM_ID }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/package

  windows:
    needs: version
    runs-on: windows-2025
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --release -p countersign -p countersign-desktop
        env:
          RUSTFLAGS: -Ctarget-feature=+crt-static
      - name: Import the signing certificate, if there is one
        shell: pwsh
        env:
          CERTIFICATE: ${{ secrets.WINDOWS_CERTIFICATE }}
          PASSWORD: ${{ secrets.WINDOWS_CERTIFICATE_PASSWORD }}
        run: |
          if (-not $env:CERTIFICATE) { exit 0 }
          $file = Join-Path $env:RUNNER_TEMP certificate.pfx
          [IO.File]::WriteAllBytes($file, [Convert]::FromBase64String($env:CERTIFICATE))
          $password = ConvertTo-SecureString $env:PASSWORD -AsPlainText -Force
          $imported = Import-PfxCertificate -FilePath $file -CertStoreLocation Cert:\CurrentUser\My -Password $password |
            Where-Object HasPrivateKey
          Remove-Item $file
          "WINDOWS_THUMBPRINT=$($imported.Thumbprint)" >> $env:GITHUB_ENV
      - run: scripts/package --no-build app
      - uses: actions/upload-artifact@v4
        with:
          name: windows
          path: target/package

  publish:
    needs: [linux, macos, windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: target/package
          merge-multiple: true
      - run: chmod +x target/package/countersign-linux-x86_64 && scripts/package phone target/package/countersign-linux-x86_64
      - run: scripts/package checksums
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes target/package/*
        env:
          GH_TOKEN: ${{ github.token }}
