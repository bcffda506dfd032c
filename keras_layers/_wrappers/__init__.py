"""The layers that run another layer on ragged or masked data."""
