"""The parts of a screen: one module for each."""
