"""Holding one answer against another: compare, check and the report."""
