from collections.abc import Sequence
from typing import NoReturn, Protocol, TypeAlias

# An address, a length in elements, and for a `_v` call the blocks' lengths.
_Buffer: TypeAlias = tuple[int, int, Sequence[int]]
# A file and a line.
_Place: TypeAlias = tuple[str, int]

class _Channel(Protocol):
    def gather(self, mine: bytes, /) -> list[bytes]: ...
    def broadcast(self, text: bytes, /) -> bytes: ...

class Form:
    """A collective with its type and operator."""

def find_form(collective: str, type: str, op: str, label: str, /) -> Form | None:
    """Ranks compare a `label` that is not empty in place of `op`."""

class Gathered:
    def blocks(self) -> list[bytearray]: ...

class Call:
    """A call in flight. It keeps its `memory` alive, and waits if it is dropped."""

    def is_done(self) -> bool: ...
    def wait(self, limit: float, /) -> bool:
        """Whether it finished within that many seconds. Raises if it failed."""
    def source(self) -> int:
        """The sender, for a receive that has finished."""

class Communicator:
    def __init__(
        self, channel: _Channel, rank: int, outer_ranks: Sequence[int], name: str, timeout: float, /
    ) -> None: ...
    def try_run(
        self,
        form: Form,
        input: _Buffer,
        output: _Buffer,
        root: int,
        timeout: float,
        where: _Place,
        /,
    ) -> bool:
        """Runs it on this thread, or returns False at once if another collective is unfinished."""
    def start(
        self,
        form: Form,
        input: _Buffer,
        output: _Buffer,
        root: int,
        timeout: float,
        where: _Place,
        memory: object,
        /,
    ) -> Call: ...
    def start_gather(
        self,
        label: str,
        own: _Buffer,
        all: Gathered,
        timeout: float,
        where: _Place,
        memory: object,
        /,
    ) -> Call:
        """Gathers blocks of bytes that may differ in length. `memory` must hold `all`."""
    def transfer(
        self,
        sends: bool,
        type: str,
        data: _Buffer,
        peer: int | None,
        tag: int,
        timeout: float,
        where: _Place,
        memory: object,
        /,
    ) -> Call: ...
    def await_direct_call(self) -> None:
        """Waits until no thread is in `try_run`. Aborts if the caller has interrupted one."""
    def refuse(self, what: str, where: _Place, /) -> NoReturn:
        """Fails the communicator on every rank with "rank N <what>"."""
    def share(self) -> object:
        """For coll._cuda."""
    def abort(self, why: str, /) -> None: ...
    def release(self) -> None:
        """Leaves, without waiting for any peer. Calls in flight fail."""

def has_signal_handlers() -> bool:
    """Whether a handler might make a collective call, which it could not do inside `try_run`."""

class Shortcut:
    """Stands in for `method`, and itself makes a blocking all-reduce of one plain CPU tensor."""

    def __init__(
        self, known: object, member: object, method: object, finished: object, /
    ) -> None: ...
    def allreduce(self, *arguments: object, **named: object) -> object: ...
    def calls(self) -> int:
        """How many it has made."""
