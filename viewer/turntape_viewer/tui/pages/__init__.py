"""The texts that a pager shows, as styled pieces."""
