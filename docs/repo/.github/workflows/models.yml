name: models
on: [push, pull_request]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt
      - uses: actions/cache@v4
        with:
          path: |
            .patchlang-cache
            dist
          key: patchlang-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: patchlang-${{ matrix.shard }}-
      - run: patchlang build --shard "$SHARD/2" --markdown "$GITHUB_STEP_SUMMARY"
        env:
          SHARD: ${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        with:
          name: models-${{ matrix.shard }}
          path: dist
