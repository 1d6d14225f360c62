"""Pure functions from round trips to typed results, which every rendering shares."""
