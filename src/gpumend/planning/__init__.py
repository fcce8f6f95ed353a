"""Gathers what the planner needs: the user's words and files, this machine, and package indexes."""
