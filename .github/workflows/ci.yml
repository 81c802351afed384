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

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # the version comes from the tags
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: .ci/run
      # Nothing else compiles the code for macOS and Windows.
      - run: infra/release.sh
