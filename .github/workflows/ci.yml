name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # .ci/run installs PostgreSQL and Chromium as Debian packages them.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run

  # What an auditor does on their own machine. The service itself is for Linux.
  auditor:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      # Signed text must keep its line ends.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint ops/constraints.txt .
      - run: onrecord verify tests/released/v1/bundle.zip --key tests/released/v1/key.txt
      - run: python -I -c "from onrecord import *"
