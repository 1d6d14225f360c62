"""Why calls were refused, what used the quota, and what would fit. Start at `diagnosis`."""
