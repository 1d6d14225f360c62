"""Renderings for the terminal, which the commands and the TUI share."""
