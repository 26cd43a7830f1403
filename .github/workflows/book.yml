name: Test and publish

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11.0", "3.14"] # the oldest and the newest that the pins are for
    env:
      CHROMIUM: google-chrome # comes with the runner
      # The version is that of tools/site/package.json, whose hashes the wheels must have.
      PYODIDE_RELEASE: https://cdn.jsdelivr.net/pyodide/v314.0.3/full
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements.txt
      - run: make book # the build without links to the workbench and the PDF
      - run: .ci/run
      - uses: actions/upload-pages-artifact@v5
        if: matrix.python == '3.14'
        with:
          path: _build/html

  # In the repository's settings, the source for Pages has to be "GitHub Actions".
  deploy:
    if: github.ref == 'refs/heads/main'
    needs: test
    runs-on: ubuntu-24.04
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
