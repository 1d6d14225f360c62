"""Whether the viewer can run."""

import sys


def has_terminal() -> bool:
    """Textual draws on stderr, and whoever redirects stdout wants text."""
    return sys.stdout.isatty() and sys.stderr.isatty()
