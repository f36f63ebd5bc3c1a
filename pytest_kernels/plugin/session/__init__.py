"""What lasts for a whole run."""
