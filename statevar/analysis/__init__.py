"""Physical results from the identified dynamics: units, modes, energy, chaos and forecasts."""
