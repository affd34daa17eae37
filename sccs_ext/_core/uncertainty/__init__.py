"""How sure the fate probabilities are: draws of the model, and intervals from them."""
