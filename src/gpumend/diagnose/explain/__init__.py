"""Weighs what a log shows, and concludes."""
