"""Who may call. The address that the service is bound to decides, never the peer's."""

import functools
import hmac
import ipaddress
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from algorithms.numerics.errors import InvalidInput
from service.api.problems import Forbidden, Unauthorized
from service.settings import Settings

TOKEN_FILE = "token"
SUBPROTOCOL = "vermis"
_TOKEN_SUBPROTOCOL = "bearer."
_HEALTH_PATHS = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_OPEN_PATHS = frozenset({*_HEALTH_PATHS, "/", "/docs", "/openapi.json", "/favicon.ico"})
_OPEN_FOLDERS = ("/static/", "/swagger/")
_FORWARDING = frozenset(
    {b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"}
)
_FORWARDED_HOST = re.compile(rb'(?:^|[;,])\s*host="?([^";,]*)', re.IGNORECASE)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def needs_generated_token(settings: Settings) -> bool:
    return settings.token is None and (settings.read_token is not None or not is_loopback(settings.host))


def generated_token(settings: Settings) -> str:
    """The token kept in the data folder, made at first use."""
    if settings.store is not None:
        raise InvalidInput("Replicas must share a token. Set VERMIS_TOKEN.")
    token, path = secrets.token_urlsafe(32), settings.data_dir / TOKEN_FILE
    if settings.in_memory:
        return token
    if path.exists() and (kept := path.read_text().strip()):
        return kept
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(token + "\n")
        file.flush()
        os.fsync(file.fileno())
    return token


class Access:
    def __init__(self, settings: Settings) -> None:
        self._local = is_loopback(settings.host)
        self._hosts = {name.strip().lower() for name in settings.allowed_hosts.split(",") if name.strip()}
        self._token, self._read_token = (
            secret and secret.get_secret_value().encode() for secret in (settings.token, settings.read_token)
        )
        assert not needs_generated_token(settings)
        self._is_own = functools.lru_cache(64)(self._is_own_host)

    def check(self, path: str, headers: Mapping[bytes, bytes], subprotocols: Sequence[str] = ()) -> bool:
        """Whether the caller may write, and not just read. Raises if it may do neither."""
        if self._local:
            # Any web page can make a browser call loopback, by a form or by pointing its own name at it.
            host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
            if not self._is_own(host):
                raise Forbidden(
                    "This Host is not the service's. Call it as localhost, or set VERMIS_ALLOWED_HOSTS.",
                    code="foreign_host",
                )
            if origin is not None and origin.lower().partition(b"://")[2] != host.lower():
                raise Forbidden("Requests from other sites' pages are refused.", code="foreign_origin")
        if not self._token:
            if not _FORWARDING.isdisjoint(headers):
                self._check_forwarded(headers)
            return True
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return False
        scheme, _, sent = headers.get(b"authorization", b"").partition(b" ")
        sent = sent.strip() if scheme.lower() == b"bearer" else b""
        for offer in subprotocols:
            if offer.startswith(_TOKEN_SUBPROTOCOL):
                sent = offer.removeprefix(_TOKEN_SUBPROTOCOL).encode()
        if hmac.compare_digest(sent, self._token):
            return True
        if self._read_token and hmac.compare_digest(sent, self._read_token):
            return False
        raise Unauthorized("Send the service's token as `Authorization: Bearer TOKEN`.")

    def _check_forwarded(self, headers: Mapping[bytes, bytes]) -> None:
        """A proxy or tunnel makes a loopback service public, and many of them rewrite `Host` to loopback's."""
        said = [
            *_FORWARDED_HOST.findall(headers.get(b"forwarded", b"")),
            *filter(None, headers.get(b"x-forwarded-host", b"").split(b",")),
        ]
        if not all(_host_name(host) in self._hosts for host in said or [headers.get(b"host", b"")]):
            raise Forbidden(
                "This request came through a proxy, and the service has no token. Set VERMIS_TOKEN; or, if the proxy "
                "itself controls access, put the name that it serves in VERMIS_ALLOWED_HOSTS.",
                code="forwarded",
            )

    def _is_own_host(self, host: bytes) -> bool:
        name = _host_name(host)
        return is_loopback(name) or name in self._hosts


def _host_name(host: bytes) -> str:
    try:
        return urlsplit("//" + host.decode("latin-1").strip()).hostname or ""
    except ValueError:
        return ""


def read_only(what: str = "do this") -> Forbidden:
    return Forbidden(f"The read-only token cannot {what}. Send the full token.", code="read_only")
