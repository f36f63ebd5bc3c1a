"""The text that a run prints and the files that it writes."""
