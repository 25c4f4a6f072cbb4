"""What is measured beside the verdict. Each is one folder here, and one row in the registry."""
