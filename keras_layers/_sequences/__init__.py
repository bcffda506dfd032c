"""Which steps of a batch are real, whatever form it comes in."""
