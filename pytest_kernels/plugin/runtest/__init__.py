"""Optional hooks that wrap a test."""
