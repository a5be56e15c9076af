name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

# The runner comes with Docker, kind, kubectl, Helm and PostgreSQL.
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        node: ["20.19", "24"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - run: npm test
        env:
          TRANCHE_TEST_CLUSTER: kind

  one-command:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: npm run kind
      - name: Apply a group
        run: |
          kubectl apply -f - <<EOF
          apiVersion: tranche.dev/v1alpha1
          kind: ShardGroup
          metadata: {name: shop}
          spec: {maxACU: 4, computeRedundancy: 1}
          EOF
          kubectl wait --for=condition=Ready shardgroup/shop --timeout=5m
      - if: failure()
        run: kubectl describe shardgroups,pods --all-namespaces
