"""How the layers fit into Keras, and every use of its private names."""
