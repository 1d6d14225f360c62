"""The variables that send an unchanged program through the proxy."""

from turntape_recorder.proxy.embedded import Proxy
from turntape_recorder.proxy.trust import CA_VARIABLES

# Tells a proxy that starts under these variables that they name no company proxy.
OWN_PROXY_VARIABLE = "TURNTAPE_PROXY"


def proxy_variables(proxy: Proxy, password: str | None = None) -> dict[str, str]:
    """What to lay over the environment."""
    url = proxy.url.replace("//", f"//turntape:{password}@") if password else proxy.url
    # The usual NO_PROXY names localhost, and so would hide a local model server.
    routes = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": ""}
    return {
        **routes,
        **{name.lower(): value for name, value in routes.items()},  # Lower case wins where read.
        "NODE_USE_ENV_PROXY": "1",
        **dict.fromkeys(CA_VARIABLES, str(proxy.roots)),
        OWN_PROXY_VARIABLE: proxy.url,
    }
