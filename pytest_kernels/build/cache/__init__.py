"""The build directory."""
