"""Classical tests, each with its dual interval and its null distribution."""
