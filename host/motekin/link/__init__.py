"""The gateway's end of the radio link, without I/O."""
