"""Changes a machine: proposals, the journal, undo, and running a command with its repairs."""
