"""Makes changes so that they can be taken back: the records, the backups and the transaction."""
