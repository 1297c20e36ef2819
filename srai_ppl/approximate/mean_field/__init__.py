"""The closed updates of coordinate ascent, for each kind of model that has them."""
