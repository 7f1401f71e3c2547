"""The recipe for the shipped weights. It is not in the wheel, and runs from a clone."""
