"""Simulated cutters and fleets, for demonstrations, tests and benchmarks."""
