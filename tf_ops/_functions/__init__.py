"""The public scans, recurrence and selection, and their arguments."""
