"""A fleet's history, keyed by machine and time. Its primary table holds runs, by machine and UTC day."""
