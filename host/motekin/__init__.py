"""LoRa sensors that work out what they measure from their kin."""
