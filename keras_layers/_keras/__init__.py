"""How the layers fit into Keras, and every use of its private names."""

from keras_layers._keras import backend  # noqa: F401  Every module of the package imports this one.
