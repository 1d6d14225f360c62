"""Why calls were refused, what used the quota, and what would fit."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turntape.analysis.limits.diagnosis import diagnose

__all__ = ["diagnose"]


def __getattr__(name: str) -> Any:
    """`diagnose` needs pandas, which a test that uses only the simulator should not wait for."""
    if name not in __all__:
        raise AttributeError(name)
    from turntape.analysis.limits.diagnosis import diagnose

    return diagnose
