"""The cache of builds, which is kept in the build directory."""
