"""Image sequences and TIFF stacks."""
