from collections.abc import Sequence
from typing import NoReturn, Protocol, TypeAlias

# An address, a length in elements, and for a `_v` call the blocks' lengths.
_Buffer: TypeAlias = tuple[int, int, Sequence[int]]
# A file and a line.
_Place: TypeAlias = tuple[str, int]

class _Channel(Protocol):
    def gather(self, mine: bytes, /) -> list[bytes]: ...
    def broadcast(self, text: bytes, /) -> bytes: ...

class Call:
    """A call in flight. It keeps its `memory` alive, and waits if it is dropped."""

    def is_done(self) -> bool: ...
    def wait(self, limit: float, /) -> bool:
        """Whether it finished within that many seconds. Raises if it failed."""

class Communicator:
    def __init__(
        self, channel: _Channel, rank: int, outer_ranks: Sequence[int], name: str, timeout: float, /
    ) -> None: ...
    def start(
        self,
        collective: str,
        type: str,
        op: str,
        input: _Buffer,
        output: _Buffer,
        root: int,
        timeout: float | None,
        where: _Place,
        memory: object,
        /,
    ) -> Call: ...
    def transfer(
        self,
        sends: bool,
        type: str,
        data: _Buffer,
        peer: int,
        tag: int,
        where: _Place,
        memory: object,
        /,
    ) -> Call: ...
    def refuse(self, what: str, where: _Place, /) -> NoReturn:
        """Fails the communicator on every rank with "rank N <what>"."""
    def abort(self, why: str, /) -> None: ...
    def release(self) -> None:
        """Leaves, without waiting for any peer. Calls in flight fail."""
