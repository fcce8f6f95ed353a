"""Judges measurements, and says what to do about them. None of it does any I/O."""
