"""The bootstrap of samples, tables and templates, and the tests built on it."""
