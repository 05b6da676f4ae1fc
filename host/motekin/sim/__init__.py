"""A simulated LoRa channel that drives the real node core."""
