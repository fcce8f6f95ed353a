"""Steps that several rules propose."""
