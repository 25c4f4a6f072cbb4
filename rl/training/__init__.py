"""What all trainers share: arguments, batches, metrics, validation, checkpoints and export."""
