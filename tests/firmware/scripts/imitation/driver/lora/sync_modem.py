"""Here because `motekin flash` installs a file of this name."""
