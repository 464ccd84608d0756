# Copy to .github/workflows/, with your manifests in fleet/. Use the variable "version" in
# them wherever the release belongs: only those fleets roll. It needs two secrets:
#   SKEIN_PLANNER, in the repository:              skein user add ci-plan --role planner
#   SKEIN_OPERATOR, in the environment production: skein user add ci-deploy --role operator
# This planner runs none of a pull request's code on machines, so its plan has no dry run of
# changed code or facts. Adding it with --may-run-code gives those, and with them every Secret
# on the machines, to anyone who can push a branch.
# The runner must be able to reach the servers' API port.
name: deploy
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
env:
  # Pin this to the version of your servers.
  SKEIN: github.com/skein-fleet/skein/cli/cmd/skein@latest
  SKEIN_CONFIG: .skein-config
jobs:
  plan:
    # A fork's pull request gets no secrets.
    if: github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      - run: go install "$SKEIN"
      - name: Plan
        env:
          CONFIG: ${{ secrets.SKEIN_PLANNER }}
        run: |
          (umask 077; printf '%s\n' "$CONFIG" > "$SKEIN_CONFIG")
          skein plan -f fleet/ --prune -l app=shop -o markdown \
            --var "version=$(cat VERSION)" > plan.md
      - name: Comment
        if: ${{ !cancelled() && hashFiles('plan.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: test ! -s plan.md || gh pr comment "$NUMBER" --body-file plan.md
  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: production
    concurrency: deploy
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      - run: go install "$SKEIN"
      - name: Apply
        # Text from a commit goes through the environment, never into the script.
        env:
          CONFIG: ${{ secrets.SKEIN_OPERATOR }}
          MESSAGE: ${{ github.event.head_commit.message }}
        run: |
          (umask 077; printf '%s\n' "$CONFIG" > "$SKEIN_CONFIG")
          skein apply -f fleet/ --prune -l app=shop --max-deletes 10 --wait --timeout 1h \
            --var "version=$(cat VERSION)" \
            --message "${MESSAGE%%$'\n'*}"
