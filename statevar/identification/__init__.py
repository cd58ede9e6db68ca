"""System identification: fitting an ODE model to measured coordinates."""
