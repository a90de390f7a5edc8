"""Runs a GGUF model with llama-cpp-python."""
