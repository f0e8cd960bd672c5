"""Two copies of one server, one of them behind sint, which are asked the same things and must answer alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from support import Json
from support.client import STATELESS, Client, Persona, connect, result_of
from support.process import PATIENCE, Launch

SEALED_LISTS = {"tools/list": "tools", "prompts/list": "prompts", "resources/templates/list": "resourceTemplates"}


@dataclass(frozen=True)
class Twins:
    direct: Client
    gated: Client

    def __iter__(self) -> Iterator[Client]:
        return iter((self.direct, self.gated))

    def greet(self) -> Json:
        direct, gated = (client.greet() for client in self)
        assert gated == direct
        return gated

    def request(self, method: str, params: Json | None = None) -> Json:
        coming = [client.send(method, params) for client in self]
        direct, gated = (response.result(PATIENCE) for response in coming)
        assert gated == direct
        return gated

    def result(self, method: str, params: Json | None = None) -> Json:
        return result_of(self.request(method, params))

    def call(self, tool: str, arguments: Json) -> Json:
        return self.result("tools/call", {"name": tool, "arguments": arguments})

    def heard(self, method: str, at_least: int = 1) -> list[Json]:
        direct, gated = (client.heard(method, at_least) for client in self)
        assert gated == direct
        return gated

    def listed(self, method: str) -> list[Json]:
        """The items of a sealed list. It may differ only in the order of keys, and in being private to its caller."""
        direct, gated = (client.result(method) for client in self)
        if self.gated.persona.revision == STATELESS:
            direct["cacheScope"] = "private"
        assert gated == direct
        return list(gated[SEALED_LISTS[method]])


@contextmanager
def connect_twins(direct: Launch, gated: Launch, persona: Persona) -> Iterator[Twins]:
    with connect(direct, persona) as direct_client, connect(gated, persona) as gated_client:
        yield Twins(direct_client, gated_client)
