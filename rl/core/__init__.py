"""What every other package shares: types, the run store, ranks and tracking."""
