"""What bytes hold, wherever they are: logs, exports, HAR, cassettes, flows, tapes, bare bodies."""

from turntape_recorder.formats.bedrock_log import Record
from turntape_recorder.formats.reader import BlobReader, fetch_bodies

__all__ = ["WHAT_IS_READ", "BlobReader", "Record", "fetch_bodies"]

WHAT_IS_READ = (
    "turntape reads Bedrock invocation logs, CloudWatch Logs exports of them (JSON, CSV or text, "
    "with @message), HAR files, VCR.py cassettes, mitmproxy flow files, tapes, and request and "
    "reply bodies pasted in order; each plain, gzip or zstd."
)
