name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      # Offscreen, the demo prints its decisions and ends. It runs before the test tools are there.
      - name: Demo
        run: uv run --no-dev main.py --demo
        env:
          QT_QPA_PLATFORM: offscreen
      - name: Checks and tests
        if: runner.os == 'Linux'
        run: .ci/run
      - name: Tests
        if: runner.os != 'Linux'
        run: uv run pytest
