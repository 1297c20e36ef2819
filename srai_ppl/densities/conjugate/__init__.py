"""Units that each have their own parameter and a fixed prior."""
