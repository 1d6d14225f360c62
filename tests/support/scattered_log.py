"""A composed Bedrock log whose conversations are scattered over many files."""

import gzip
import json
import random
from datetime import UTC, datetime, timedelta

from tests.support.logs import lines, record, write
from tests.support.traffic import assistant, call, result, user

BEFORE_MIDNIGHT = datetime(2026, 3, 2, 23, 59, tzinfo=UTC)


def conversation(name, turns, at):
    """Every one opens with the same question, and each turn has a tool call."""
    history, records = [], []
    for turn in range(turns):
        call_id = f"tooluse_{name}_{turn}"
        for said, replied in (
            (user(f"Question {turn}"), assistant(call(call_id, about=name))),
            (user(result(call_id, f"{name}@example.com")), assistant(f"{name} answer {turn}")),
        ):
            history.append(said)
            started = BEFORE_MIDNIGHT + timedelta(seconds=at + 10 * len(records))
            records.append(
                record(
                    0,
                    requestId=f"{name}-{len(records)}",
                    timestamp=started.isoformat(),
                    input={"inputBodyJson": {"messages": list(history)}, "inputTokenCount": 9},
                    output={"outputBodyJson": {"output": {"message": replied}}},
                )
            )
            history.append(replied)
    return records


def scattered_log(folder, conversations=12, turns=4, files=12):
    """Gives the records, in the order in which the files hold them."""
    records = [it for n in range(conversations) for it in conversation(f"talk{n}", turns, at=n)]
    random.Random(1).shuffle(records)
    size = -(-len(records) // files)
    for n in range(files):
        write(folder / f"{n:03}.json.gz", gzip.compress(lines(*records[n * size :][:size])))
    return records


def add_duplicates(folder, records):
    """Of the first file's records, in a last file. Gives how many round trips that adds."""
    same, reformatted, bodiless, reused = records[:4]
    other_call = record(7, requestId=reused["requestId"])
    throttle = record(8, errorCode="ThrottlingException", input={}, output={})
    spaced = json.dumps(reformatted, sort_keys=True, separators=(" , ", " : ")).encode() + b"\n"
    copies = lines(same, bodiless | {"output": {}}, other_call, throttle, throttle)
    write(folder / "copies.jsonl", copies + spaced)
    return 2
