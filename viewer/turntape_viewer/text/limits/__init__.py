"""The rate-limit report as lines of text, for the command and the TUI."""

from turntape_viewer.text.limits.lines import Line
from turntape_viewer.text.limits.page import refusal_lines, report_lines

__all__ = ["Line", "refusal_lines", "report_lines"]
