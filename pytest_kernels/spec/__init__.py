"""What a user declares in a spec, and the cases that follow from it. This package does no I/O."""
