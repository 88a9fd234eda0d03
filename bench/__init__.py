"""Benchmarks. Each runs as `python -m bench.NAME --help`; docs/performance.md has the results."""
