"""From features to scores. Everything here is pure: arrays in, arrays out."""
