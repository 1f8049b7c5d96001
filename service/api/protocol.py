"""Uvicorn's HTTP protocol, with a way to send a whole reply in one write.

ASGI sends a reply's head and body apart, and the second system call costs as much as learning a row.
"""

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from service.api.replies import Reply


class Protocol(HttpToolsProtocol):
    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self.scope["state"]["cycle"] = self.cycle


def send_whole(cycle: RequestResponseCycle | None, reply: Reply) -> bool:
    """Send the reply and finish the request as uvicorn would. False leaves anything unusual to uvicorn itself."""
    if cycle is None or cycle.disconnected or cycle.flow.write_paused or not cycle.keep_alive:
        return False
    if len(reply.raw_headers) > 2:
        return False
    (_, content_type), (_, length) = reply.raw_headers
    head = b"%bcontent-type: %b\r\ncontent-length: %b\r\n\r\n" % (STATUS_LINE[reply.status_code], content_type, length)
    cycle.transport.writelines((head, reply.body))
    cycle.response_started = cycle.response_complete = True
    cycle.message_event.set()
    cycle.on_response()
    return True
