"""How well a fit predicts rows that it has not seen: pointwise scores and cross-validation."""
