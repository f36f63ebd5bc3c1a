"""Makes and selects test items."""
