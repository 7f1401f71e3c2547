"""Fit the first stage's weights to labelled questions, and measure them on others."""
