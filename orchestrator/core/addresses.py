"""Which addresses are local, and through which proxy the others are reached."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]


def is_local(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost" or host.endswith((".local", ".localhost"))


def proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    """By the usual variables. A local endpoint is always reached directly."""
    parts = urlsplit(url)
    proxy, exempt = (
        variables.get(name) or variables.get(name.upper(), "") for name in (f"{parts.scheme}_proxy", "no_proxy")
    )
    if not proxy or is_local(url) or proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": exempt}):
        return None
    return with_scheme(proxy)


def with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"
