"""Where turntape keeps what belongs to the user and not to one project."""

import os
from pathlib import Path

import click


def home() -> Path:
    """The owner-only folder for the proxy's CA and the token vocabulary."""
    folder = Path(os.environ.get("TURNTAPE_HOME") or click.get_app_dir("turntape"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
