"""The proxy. `embedded`, `trust`, `environment` and `child` know nothing of recording."""
