"""Grids of methods × m. Each cell is a child run."""
