"""References, the judgement of results, and statistics. None of it does any I/O."""
