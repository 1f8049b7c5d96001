"""Calls to the service, with its problems and the network's as errors."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import httpx

from service.cli.failures import Misuse, Refused, Unreachable, in_options

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Client:
    def __init__(self, url: str) -> None:
        token = os.environ.get("VERMIS_TOKEN", "").strip()
        if not token.isprintable():
            raise Misuse("VERMIS_TOKEN holds a control character. Set it to the token alone.")
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or not 0 <= (address.port or 0) < 2**16:
            raise Misuse("--url or VERMIS_URL is not an address such as http://127.0.0.1:8000.")
        self._shown = address.copy_with(userinfo=b"")
        self.http = httpx.Client(
            base_url=address,
            headers={b"authorization": b"Bearer " + token.encode()} if token else {},
            # A fit takes as long as it takes.
            timeout=httpx.Timeout(None, connect=10),
            # A proxy's loopback is not this machine's.
            trust_env=address.host not in _LOOPBACK,
        )

    @contextlib.contextmanager
    def stream(
        self, method: str, path: str, query: dict[str, Any] | None = None, **request: Any
    ) -> Iterator[httpx.Response]:
        """A successful reply whose body is still to be read."""
        sent = {name: value for name, value in (query or {}).items() if value is not None}
        with self.reaching(), self.http.stream(method, path, params=sent, **request) as response:
            if not response.is_success:
                raise self._refusal(response)
            yield response

    def call(self, method: str, path: str, query: dict[str, Any] | None = None, **request: Any) -> dict[str, Any]:
        with self.stream(method, path, query, **request) as response:
            document = {} if response.status_code == 204 else _document(response)
        if document is None:
            raise Unreachable(f"What answers at {self._shown} is not Vermis. Check --url or VERMIS_URL.")
        return document

    @contextlib.contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn what httpx raises into this command's errors."""
        try:
            yield
        except httpx.HTTPStatusError as error:
            raise self._refusal(error.response) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(
                f"No service answers at {self._shown} ({error}). Start one with `vermis serve`, "
                "or name another with --url or VERMIS_URL."
            ) from None
        except httpx.RequestError as error:
            raise Unreachable(f"The connection to {self._shown} was lost ({error}).", code="connection_lost") from None

    def _refusal(self, response: httpx.Response) -> Refused | Unreachable:
        problem = _document(response) or {}
        if "code" not in problem or "detail" not in problem:
            return Unreachable(f"{self._shown} answered {response.status_code}, not as Vermis does. Check the address.")
        detail = in_options(str(problem.pop("detail")))
        if response.status_code == 401:
            detail = "The token is missing or wrong. Set VERMIS_TOKEN to the service's token."
        return Refused(detail, **problem)


@contextlib.contextmanager
def connect(options: Namespace) -> Iterator[Client]:
    client = Client(options.url)
    with client.http:
        yield client


def model_path(options: Namespace, action: str = "") -> str:
    return f"/v1/models/{options.model}/{action}".removesuffix("/")


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Options as the query parameters of the same names."""
    return {name: getattr(options, name) for name in names}


def _document(response: httpx.Response) -> dict[str, Any] | None:
    response.read()
    with contextlib.suppress(ValueError):
        if isinstance(document := response.json(), dict):
            return document
    return None
