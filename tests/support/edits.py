"""Alter a composed conversation, to make the cases that real traffic has."""

from msgspec.structs import replace

from turntape.model import Usage


def with_trips(conversation, *trips):
    return replace(conversation, round_trips=trips)


def edited(conversation, position, **fields):
    trips = list(conversation.round_trips)
    trips[position] = replace(trips[position], **fields)
    return with_trips(conversation, *trips)


def with_request(conversation, position, **fields):
    request = replace(conversation.round_trips[position].request, **fields)
    return edited(conversation, position, request=request)


def with_inputs(conversation, *counts, output=10):
    for position, count in enumerate(counts):
        usage = Usage() if count is None else Usage(input_tokens=count, output_tokens=output)
        conversation = edited(conversation, position, usage=usage)
    return conversation
