"""Tables of measurements, and their alignment with frames."""
