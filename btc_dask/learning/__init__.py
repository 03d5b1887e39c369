"""What labels are good for: evaluation, and tuning the weights."""
