# Save as .github/workflows/forecast.yml. Set the repository variable FCAUDIT_SOURCE to the git URL
# of fcaudit, as git+URL@COMMIT, and put your own backtest, release and settings in the commands.
name: Forecast gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - name: Install fcaudit
        env:
          FCAUDIT_SOURCE: ${{ vars.FCAUDIT_SOURCE }}
        run: pip install "$FCAUDIT_SOURCE"
      - name: Gate the backtest
        run: >
          fcaudit gate examples/sales.parquet --config examples/fcaudit.toml
          --output gate.json --output gate.md
      - name: Screen the release
        run: >
          fcaudit screen examples/release.csv --actuals-from examples/sales.parquet
          --config examples/fcaudit.toml --output screen.md
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('gate.md') != '' }}
        run: for file in gate.md screen.md; do [ ! -f $file ] || cat $file; done >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: forecast-gate
          path: gate.json
