"""Simulation studies: every method on the same replicates of every scenario, and how well each did."""
