"""Which lines and branches of device code the tests reach."""
