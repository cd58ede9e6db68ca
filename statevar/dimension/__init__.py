"""The number of state variables: estimators, model selection, diagnostics and verdict."""
