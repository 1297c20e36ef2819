"""The density of a regression, and the shortcuts that its linear structure allows."""
