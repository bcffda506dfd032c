"""The running reductions and the linear recurrence. Each is part of the other's gradients."""
