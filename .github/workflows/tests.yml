name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  MVDZOO_TEST_BACKBONES: 1
  OMP_NUM_THREADS: 1

jobs:
  run:
    name: ${{ matrix.task }} on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13", task: test -n auto }
          - { os: macos-latest, python: "3.12", task: test -n 2 }
          - { os: windows-latest, python: "3.12", task: test -n auto }
          - { os: ubuntu-latest, python: "3.11", task: lint }
          - { os: ubuntu-latest, python: "3.10", task: minimum }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests clone this clone
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python run ${{ matrix.task }}
