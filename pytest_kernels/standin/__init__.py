"""Runs host code against a stand-in for the GPU's runtime library."""
