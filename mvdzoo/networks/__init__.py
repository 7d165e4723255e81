"""The layers of a model. They take prepared float pictures in 0..1."""
