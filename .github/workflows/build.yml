# Every command here is a goal of the Makefile, which installs what it needs, and runs the same on your own machine.
name: Build

on:
  pull_request:
  push:
    branches: [main]
    tags: ['v*']

permissions:
  contents: read

env:
  # In a container the checkout belongs to another user, and git would refuse to read it.
  GIT_CONFIG_COUNT: 1
  GIT_CONFIG_KEY_0: safe.directory
  GIT_CONFIG_VALUE_0: '*'

jobs:
  test:
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The update tests build the earlier releases.
          persist-credentials: false
      - run: make test

  release:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        distribution: [bookworm, noble, trixie, resolute] # PostgreSQL 15, 16, 17 and 18
    runs-on: ${{ matrix.runner }}
    container: buildpack-deps:${{ matrix.distribution }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make release
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.distribution }}-${{ endsWith(matrix.runner, '-arm') && 'arm64' || 'amd64' }}
          path: dist
          if-no-files-found: error
