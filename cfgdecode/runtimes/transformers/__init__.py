"""Runs a transformers model."""
