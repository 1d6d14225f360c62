"""Export on a Dask cluster what is too large for one machine.

Workers parse batches of objects into bundles of captures. Bundles that could affect each other's
ids or links are brought to one worker, which puts them in a temporary store and exports that. So
the rules are those of a local import, and the client never holds a record.
"""
