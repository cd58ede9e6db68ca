"""The training loop, its optimizers, and the trainers that use it."""
