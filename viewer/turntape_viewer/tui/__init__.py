"""The Textual app behind `view` and `demo`."""
