name: Tests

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
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # With CI set, a test whose programs are absent fails. Only .ci/run installs them all, and it
      # needs root and more disk than a hosted runner has.
      - run: env -u CI scripts/test
