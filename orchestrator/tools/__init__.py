"""Contained processes, and the tools that a model may call."""
