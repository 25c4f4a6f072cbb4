"""Published methods. Each is one folder here, and one row in the registry."""
