"""Presents a failed test."""
