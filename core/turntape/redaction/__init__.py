"""Keep secrets off the disk. `scrub` always runs; a `Redactor` runs when the user asks."""

from turntape.redaction.fields import REMOVED
from turntape.redaction.keys import find_keys
from turntape.redaction.redactor import Redactor
from turntape.redaction.scrubbing import scrub

__all__ = ["REMOVED", "Redactor", "find_keys", "scrub"]
