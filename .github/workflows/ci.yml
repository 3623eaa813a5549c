name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # Root installs the clients and makes network namespaces.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Give loopback a second address
        if: runner.os == 'macOS'
        run: sudo ifconfig lo0 alias 127.0.0.2
      - run: go vet ./...
      # Without CI set, a test skips a client that the system lacks.
      - run: env -u CI go test ./...
