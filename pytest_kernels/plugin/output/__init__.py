"""The controller's summary and files."""
