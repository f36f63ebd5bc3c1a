"""The shared operator suites."""
