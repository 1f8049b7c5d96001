"""HTTP load from wrk, which takes far less of the machine than a Python client would."""

import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Load:
    rate: float
    """Replies a second."""
    p99: float
    """In milliseconds. wrk also counts the requests that a stalled connection would have sent meanwhile."""
    replies: int


def load(
    url: str,
    requests: Iterable[tuple[str, bytes]],
    seconds: int = 5,
    connections: int = 64,
    content_type: str = "application/json",
) -> Load:
    """POST each (path, body) in turn, round and round. Any reply but a 2xx, or a broken connection, is an error."""
    host = url.removeprefix("http://")
    with tempfile.NamedTemporaryFile() as file:
        for path, body in requests:
            head = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: {content_type}\r\n"
            request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
            file.write(b"%d\n%b" % (len(request), request))
        file.flush()
        # wrk leaves a reply that outlasts its timeout out of the percentiles, so none may.
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", f"--timeout={seconds + 1}s", f"--script={SCRIPT}"]
        output = subprocess.check_output(["wrk", *options, url, "--", file.name], text=True, timeout=seconds + 60)
    replies, duration, p99, failures, refusal = output.partition("RESULT ")[2].split(" ", 4)
    if int(failures) or not int(replies):
        raise RuntimeError(f"{url} gave {replies} replies and {failures} failures. {refusal.strip()}")
    return Load(int(replies) / int(duration) * 1e6, int(p99) / 1e3, int(replies))
