# Add to .gitlab-ci.yml. Set the CI variable FCAUDIT_SOURCE to the git URL of fcaudit, as
# git+URL@COMMIT, and put your own backtest, release and settings in the commands.
forecast-gate:
  image: python:3.15
  before_script:
    - pip install "$FCAUDIT_SOURCE"
  script:
    - >
      fcaudit gate examples/sales.parquet --config examples/fcaudit.toml
      --output gate.json --output gate.xml
    - >
      fcaudit screen examples/release.csv --actuals-from examples/sales.parquet
      --config examples/fcaudit.toml --output screen.json
  artifacts:
    when: always
    paths: [gate.json, screen.json]
    reports:
      junit: gate.xml
