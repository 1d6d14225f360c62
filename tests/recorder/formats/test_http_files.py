import base64
import gzip
import io
import itertools
import json
import zlib
from datetime import UTC, datetime

import brotli
import pytest
import yaml
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tests.support.blobs import read
from tests.support.paths import SAMPLES

URL = "https://api.openai.com/v1/chat/completions"
REQUEST = b'{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
REPLY = b'{"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}'


def entry(**response):
    return {
        "startedDateTime": "2026-03-02T18:00:00.000+09:00",
        "time": 120,
        "timings": {"receive": 20},
        "request": {
            "method": "post",
            "url": URL,
            "headers": [{"name": "X-A", "value": "1"}, {"name": "x-a", "value": "2"}],
            "postData": {"text": REQUEST.decode()},
        },
        "response": {"status": 200, "content": {"text": REPLY.decode()}, **response},
    }


def har(*entries):
    return json.dumps({"log": {"creator": {"name": "composed"}, "entries": entries}}, indent=1)


def test_a_har_entry_keeps_its_bodies_headers_and_times():
    [capture], problems = read(har(entry()))

    assert (capture.method, capture.url, capture.status, problems) == ("POST", URL, 200, [])
    assert (capture.request_body, capture.response_body) == (REQUEST, REPLY)
    assert capture.request_headers == {"x-a": "1, 2"}
    assert capture.started == datetime(2026, 3, 2, 9, tzinfo=UTC)
    assert (capture.first_byte_ms, capture.duration_ms) == (100, 120)


@pytest.mark.parametrize(
    ("claimed", "packed"),
    [
        ("gzip", gzip.compress(REPLY)),
        ("gzip", REPLY),
        ("", gzip.compress(REPLY)),
        ("br", brotli.compress(REPLY)),
        ("br", REPLY),
        ("deflate", zlib.compress(REPLY)),
        ("zstd", zstandard.compress(REPLY)),
    ],
    ids=range(7),
)
def test_a_body_is_decompressed_whatever_its_header_claims(claimed, packed):
    content = {"text": base64.b64encode(packed).decode(), "encoding": "base64"}
    headers = [{"name": "Content-Encoding", "value": claimed}]

    [capture], _ = read(har(entry(content=content, headers=headers)))

    assert capture.response_body == REPLY


@pytest.mark.parametrize(
    ("mark", "encode"),
    [
        ({"encoding": "base64"}, lambda chunk: base64.b64encode(chunk).decode()),
        ({"_isBinary": True}, bytes.hex),
    ],
)
def test_a_body_that_polly_saved_in_chunks_is_joined(mark, encode):
    packed = gzip.compress(REPLY)
    text = json.dumps([encode(packed[:10]), encode(packed[10:])])

    [capture], _ = read(har(entry(content={"text": text, **mark})))

    assert capture.response_body == REPLY


def test_the_events_that_chrome_saved_stand_in_for_a_streams_body():
    events = [{"eventName": "message", "data": data} for data in ("{}", "[DONE]")]

    [capture], _ = read(har(entry(content={}) | {"_eventSourceMessages": events}))

    assert (capture.response_body, capture.missing) == (b"data: {}\n\ndata: [DONE]\n\n", None)


def test_a_har_entry_without_a_response_or_its_content_says_so():
    failed, bare = read(har(entry(status=0, _error="net::ERR_ABORTED"), entry(content={})))[0]

    assert (failed.status, failed.broken) == (None, "net::ERR_ABORTED")
    assert "with content" in bare.missing


def test_a_malformed_har_entry_still_counts_in_the_index():
    captures, [problem] = read(har(entry(headers=7), entry()))

    assert [capture.origin.index for capture in captures] == [1]
    assert "record 1" in problem
    assert "headers" in problem


def test_a_cut_off_har_file_keeps_its_whole_entries():
    captures, problems = read(har(entry(), entry(), entry())[:-100])

    assert (len(captures), len(problems)) == (2, 1)


SENT = {"method": "POST", "uri": f"{URL}#stream", "headers": {}, "body": REQUEST.decode()}
HEADERS = {"Date": ["Mon, 02 Mar 2026 09:00:00 GMT"], "Content-Type": ["**REDACTED**"]}
RECEIVED = {"status": {"code": 200}, "headers": HEADERS, "body": {"string": REPLY.decode()}}
REPLY_64 = base64.b64encode(REPLY).decode()
TYPED = {"status": 200, "headers": HEADERS, "body": REPLY.decode()}
BY_URL = {"method": "POST", "url": URL, "body": REQUEST.decode()}
RUBY = {"request": SENT, "response": RECEIVED | {"body": {"base64_string": REPLY_64}}}


def cassette(**changes):
    return {"interactions": [{"request": SENT, "response": RECEIVED, **changes}], "version": 1}


@pytest.mark.parametrize(
    "text",
    [
        yaml.dump(cassette()),
        "\ufeff# A title\r\n---\r\n" + yaml.dump(cassette()).replace("\n", "\r\n"),
        f"Here it is:\n```yaml\n{yaml.dump(cassette())}```\nAny idea?",
        json.dumps(cassette(), indent=4),
        yaml.dump({"requests": [SENT], "responses": [RECEIVED]}),
        yaml.dump(cassette(response=RECEIVED | {"body": {"string": gzip.compress(REPLY)}})),
        yaml.dump(cassette(response=RECEIVED | {"parsed_body": json.loads(REPLY)})),
        yaml.dump(cassette(response={"status_code": 200, "headers": HEADERS, "content": REPLY})),
        yaml.dump(cassette()).replace("Date:", "? !!python/object/new:a.istr [Date]\n      :"),
        yaml.dump(cassette()).replace("Date:", "? !!python/object/new:a {args: [Date]}\n      :"),
        yaml.dump(cassette()).replace("    method: POST", "    method: GET\n    method: POST"),
        yaml.dump(cassette(request=SENT | {"body": io.BytesIO(REQUEST)})),
        yaml.dump(cassette(request=SENT | {"body": bytearray(REQUEST)})),
        yaml.dump(cassette(response=TYPED | {"body": {"type": "binary", "content": REPLY.hex()}})),
        yaml.dump(cassette(response=TYPED | {"body": {"type": "text", "content": REPLY.decode()}})),
        yaml.dump(
            cassette(response=TYPED | {"body": {"type": "json", "content": json.loads(REPLY)}})
        ),
        yaml.dump({"http_interactions": [RUBY]}),
        json.dumps({"http_interactions": [RUBY]}),
        yaml.dump(cassette(request=BY_URL, response=TYPED | {"status": "200 OK", "code": 200})),
        json.dumps({"request": BY_URL, "response": TYPED | {"body": f"base64:{REPLY_64}"}}),
    ],
    ids=itertools.count(),
)
def test_every_shape_of_cassette_gives_the_same_capture(text):
    [capture], problems = read(text)

    assert (capture.url, capture.status, capture.request_body, problems) == (URL, 200, REQUEST, [])
    assert json.loads(capture.response_body) == json.loads(REPLY)
    assert list(capture.response_headers) == ["date"]
    assert capture.started == datetime(2026, 3, 2, 9, tzinfo=UTC)


@pytest.mark.parametrize("layout", ["{}{}", "```sh\nls: a: b\n```\n```\n{}```\nAnd:\n```\n{}```"])
def test_cassettes_in_one_file_are_all_read(layout):
    refused = cassette(response=RECEIVED | {"status": {"code": 429}})

    captures, problems = read(layout.format(yaml.dump(cassette()), yaml.dump(refused)))

    assert ([capture.status for capture in captures], problems) == ([200, 429], [])


def test_a_mistyped_method_is_reported():
    _, [problem] = read(yaml.dump(cassette(request=SENT | {"method": "POST."})))

    assert "'POST.' is no HTTP method" in problem


def test_a_cassette_that_is_not_yaml_names_the_line():
    captures, [problem] = read("interactions:\n- request: [\n  a: b: c\n")

    assert (captures, problem.startswith("f, line 3: is not valid YAML")) == ([], True)


KEYS = "request response url uri method headers body status code content text name value time"
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=8,
)


@given(st.sampled_from(["request", "response"]), st.sampled_from(KEYS.split()), ANYTHING)
def test_a_field_of_any_type_is_read_or_reported(side, key, value):
    odd, interaction = entry(), {"request": SENT, "response": RECEIVED}
    odd[side][key] = value

    for text in har(odd), yaml.dump(cassette(**{side: interaction[side] | {key: value}})):
        assert any(read(text))


@pytest.fixture(scope="module")
def flow_file():
    from mitmproxy import http
    from mitmproxy.io import FlowWriter
    from mitmproxy.test import tflow

    call = tflow.tflow(
        req=http.Request.make("POST", URL, REQUEST),
        resp=http.Response.make(200, REPLY, {"Content-Encoding": "br"}),
    )
    file = io.BytesIO()
    for flow in (tflow.ttcpflow(), call, tflow.tflow(err=True)):
        FlowWriter(file).add(flow)
    return file.getvalue()


def test_a_flow_file_gives_its_http_flows(flow_file):
    (call, failed), problems = read(flow_file)

    assert (call.url, call.request_body, call.response_body) == (URL, REQUEST, REPLY)
    assert (call.origin.index, failed.broken, problems) == (1, "error", [])


def test_a_cut_off_flow_file_keeps_its_whole_flows(flow_file):
    [call], [problem] = read(flow_file[:-50])

    assert (call.url, problem.startswith("f, flow 3: skipped")) == (URL, True)


@given(data=st.data())
def test_damage_to_a_flow_file_never_hides_what_came_before(flow_file, data):
    at = data.draw(st.integers(0, len(flow_file)))
    damaged = flow_file[:at] + data.draw(st.binary(max_size=12)) + flow_file[at + 1 :]

    captures, _ = read(flow_file + damaged)

    assert captures[0].response_body == REPLY


@pytest.mark.parametrize("damage", [lambda it: it[:100], lambda it: it.replace(":", ":\xa0")])
def test_a_request_that_the_file_has_broken_is_kept_and_named(damage):
    har = json.loads((SAMPLES / "conference.har").read_bytes())
    sent = har["log"]["entries"][3]["request"]["postData"]
    sent["text"] = damage(sent["text"])

    captures, [problem] = read(json.dumps(har))

    assert len(captures) == len(har["log"]["entries"])
    assert "record 4: its request is cut off or not valid JSON" in problem
