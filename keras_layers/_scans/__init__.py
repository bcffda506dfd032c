"""The cumulative layers and RaggedScan."""
