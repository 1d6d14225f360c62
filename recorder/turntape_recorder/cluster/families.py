"""Which nodes are related, through any chain of handles that one offers and another wants.

This is the large-star, small-star method of Kiveris and others (Connected Components in MapReduce
and Beyond, 2014). Each step needs only the rows that share one value, and the number of rounds
grows with the logarithm of a family's size. The same steps run on one frame and on a cluster.
"""

from collections.abc import Callable
from typing import Any

import pandas as pd

type Step = Callable[[pd.DataFrame], pd.DataFrame]
type Frame = Any  # of pandas or of Dask


def checksum(edges: pd.DataFrame) -> int:
    return int(pd.util.hash_pandas_object(edges, index=False).sum())


def eldest_relatives(
    handles: Frame,
    regroup: Callable[[Frame, str, Step], Frame] = lambda frame, _, step: step(frame),
    settle: Callable[[Frame], tuple[Frame, int]] = lambda edges: (edges, checksum(edges)),
) -> Frame:
    """Each `node` that has a lower relative, with the lowest as its `peer`.

    `regroup` runs a step with equal values of a column together. `settle` computes a frame.
    """
    edges, latest = settle(regroup(handles, "handle", _meetings))
    before = None
    while latest != before:
        before = latest
        edges, latest = settle(regroup(regroup(edges, "node", _large_star), "node", _small_star))
    return edges[edges.node > edges.peer]


def _meetings(handles: pd.DataFrame) -> pd.DataFrame:
    is_offered = handles.groupby("handle").is_offered
    met = handles[is_offered.transform("any") & ~is_offered.transform("all")]
    return _both_ways(_edges(met.node, met.groupby("handle").node.transform("min")))


def _large_star(edges: pd.DataFrame) -> pd.DataFrame:
    """Tie each node's higher neighbours to the lowest that it knows."""
    lowest = edges.groupby("node").peer.transform("min").clip(upper=edges.node)
    is_higher = edges.peer > edges.node
    return _edges(edges.peer[is_higher], lowest[is_higher])


def _small_star(edges: pd.DataFrame) -> pd.DataFrame:
    """Tie each node, and its lower neighbours, to the lowest of those."""
    lowest = edges.groupby("node").peer.transform("min")
    return _both_ways(_edges(pd.concat([edges.node, edges.peer]), pd.concat([lowest, lowest])))


def _edges(nodes: "pd.Series[int]", peers: "pd.Series[int]") -> pd.DataFrame:
    edges = pd.DataFrame({"node": nodes.to_numpy(), "peer": peers.to_numpy()})
    return edges[edges.node != edges.peer].drop_duplicates(ignore_index=True)


def _both_ways(edges: pd.DataFrame) -> pd.DataFrame:
    return _edges(pd.concat([edges.node, edges.peer]), pd.concat([edges.peer, edges.node]))
