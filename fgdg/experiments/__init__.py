"""Runs: their command line, their folders and their results."""
