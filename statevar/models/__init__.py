"""The networks, ODE models and loss functions."""
