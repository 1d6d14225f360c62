"""Renderings of conversations and reports: the Textual app, text, Mermaid and HTML."""
