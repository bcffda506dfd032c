"""Running Keras RNN cells over real steps."""
