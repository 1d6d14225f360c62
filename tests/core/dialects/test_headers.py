import pytest

from turntape import dialects


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"x-amzn-requestid": "8d89-03c3"}, "8d89-03c3"),
        ({"x-request-id": "**REDACTED**", "apim-request-id": "a1"}, "a1"),
        ({"request-id": "REDACTED"}, None),
        ({}, None),
    ],
)
def test_a_masked_request_id_is_no_id(headers, expected):
    assert dialects.request_id(headers) == expected


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"amz-sdk-request": "attempt=1"}, 0),
        ({"amz-sdk-request": "ttl=20260101T000000Z; attempt=3; max=5"}, 2),
        ({"x-stainless-retry-count": "1"}, 1),
        ({"x-stainless-retry-count": "**REDACTED**"}, None),
        ({"opc-client-retries": "true"}, None),
    ],
)
def test_retries_count_from_zero(headers, expected):
    assert dialects.retry_attempt(headers) == expected


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("bedrock-runtime.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("vpce-1.bedrock-runtime.eu-west-1.vpce.amazonaws.com", "eu-west-1"),
        ("bedrock-mantle.us-east-1.api.aws", "us-east-1"),
        ("agent-runtime.generativeai.ap-osaka-1.oci.oraclecloud.com", "ap-osaka-1"),
        ("europe-west4-aiplatform.googleapis.com", "europe-west4"),
        ("api.openai.com", None),
    ],
)
def test_the_region_comes_from_the_host(host, region):
    assert dialects.region_of(f"https://{host}/path") == region
