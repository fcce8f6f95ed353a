"""Runs the rules over a machine's facts, and holds the rules that all programs share."""
