"""The node core. It does no I/O and runs unchanged on MicroPython and CPython."""
