"""What the layers need of Keras, with every use of its private names."""
