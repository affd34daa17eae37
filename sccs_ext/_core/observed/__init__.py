"""Models of what was observed: rates, calibration and a cell's present state."""
