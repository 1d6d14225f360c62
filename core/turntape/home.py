"""Where turntape keeps a project's store, and what belongs to the user."""

import os
from pathlib import Path

import click


def default_store() -> Path:
    return Path(os.environ.get("TURNTAPE_STORE") or ".turntape").expanduser()


def home() -> Path:
    """The owner-only folder for the proxy's CA and the token vocabulary."""
    folder = Path(os.environ.get("TURNTAPE_HOME") or click.get_app_dir("turntape"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
