"""Benchmarks and cross-checks of nanospan against other tools."""
