"""Measures keras-scan beside its peers and the memory floor. Run it with `make bench`."""
