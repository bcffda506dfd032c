"""The layers over the linear recurrence."""
