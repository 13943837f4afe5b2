"""What the tests share: builders of models, oracles and checks."""
