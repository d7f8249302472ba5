# For GitHub Actions, as .github/workflows/deploy.yml. The runner needs `reeve`, and a way to the hosts.
name: deploy
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  REEVE_URL: ${{ vars.REEVE_URL }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - run: ./deploy plan "$(cat RELEASE)"
        env:
          REEVE_TOKEN: ${{ secrets.REEVE_PLAN_TOKEN }}

  apply:
    if: github.event_name == 'push'
    runs-on: self-hosted
    # Keep the admin token in this environment, so that a pull request cannot read it.
    environment: production
    concurrency: production
    steps:
      - uses: actions/checkout@v4
      - run: ./deploy apply "$(cat RELEASE)"
        env:
          REEVE_TOKEN: ${{ secrets.REEVE_APPLY_TOKEN }}
