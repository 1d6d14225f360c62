"""Make the proxy as hard to notice as a wire."""

from mitmproxy.http import HTTPFlow
from mitmproxy.tcp import TCPFlow
from mitmproxy.utils.human import format_address

from turntape_recorder.proxy.notices import Tell
from turntape_recorder.proxy.tee import Tee


class Forwarding:
    """Whatever is not recorded passes as it comes, and nothing of it is kept."""

    def __init__(self, tee: Tee, tell: Tell) -> None:
        self._tee = tee
        self._tell = tell

    def requestheaders(self, flow: HTTPFlow) -> None:
        if not (flow.response or self._tee.is_recording(flow)):
            flow.request.stream = True

    def responseheaders(self, flow: HTTPFlow) -> None:
        if flow.response and not flow.response.stream:
            flow.response.stream = True

    def error(self, flow: HTTPFlow) -> None:
        if flow.response or flow.error is None:
            return
        if "certificate verify failed" in flow.error.msg.lower():
            self._tell(
                f"{format_address((flow.request.host, flow.request.port))}: {flow.error.msg}. "
                "If a company CA or your own signed it, give that with --upstream-ca FILE."
            )
        elif flow.error.msg.startswith("Upstream proxy"):
            self._tell(f"{flow.error.msg}. Check HTTPS_PROXY and the password in it.")
        # Without the proxy the client would meet a failed connection, and not a made-up 502.
        if flow.killable:
            flow.kill()

    def websocket_message(self, flow: HTTPFlow) -> None:
        if flow.websocket:
            del flow.websocket.messages[:-1]

    def tcp_message(self, flow: TCPFlow) -> None:
        del flow.messages[:-1]
