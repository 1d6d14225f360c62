"""Replay from a tape, rerun against a live model, and the pytest plugin."""
