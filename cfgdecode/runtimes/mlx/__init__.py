"""Runs a model of mlx-lm."""
