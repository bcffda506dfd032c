"""What `python -m keras_layers.self_check` compares between the CPU and a GPU."""
