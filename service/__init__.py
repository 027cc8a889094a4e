"""The controller: routes, store, reconciler and backends. It runs no user code."""
