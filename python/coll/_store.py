"""How a group's ranks meet through PyTorch's store."""

import secrets
import time
import warnings

from torch._C._distributed_c10d import Store

from ._error import Error

_WARNING_TIME = 20


class StoreChannel:
    """Carries one gather to rank 0, and then one broadcast from it.

    A store can outlive a job, as torchrun's does over a restart. So each rank makes up a name, and
    believes only what is addressed to that. The store's own waits would not answer Ctrl-C.
    """

    def __init__(self, store: Store, rank: int, size: int, timeout: float) -> None:
        self._store = store
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._start = time.monotonic()
        self._name = secrets.token_hex(16)
        self._joiners: list[str] = []
        self._report = b""
        self._has_warned = False

    def gather(self, mine: bytes) -> list[bytes]:
        self._report = self._name.encode() + mine
        if self._rank != 0:
            return []  # It is sent once rank 0's name is known.
        self._store.set("coll/host", self._name)
        reports = [mine]
        for rank in range(1, self._size):
            while (report := self._take(f"coll/{self._name}/{rank}")) is None:
                self._pause(rank)
            self._joiners.append(report[: len(self._name)].decode())
            reports.append(report[len(self._name) :])
        return reports

    def broadcast(self, text: bytes) -> bytes:
        if self._rank == 0:
            for joiner in self._joiners:
                self._store.set(f"coll/{joiner}", text.hex())
            return text
        told = ""
        while (answer := self._take(f"coll/{self._name}")) is None:
            host = self._store.get("coll/host").decode() if self._has("coll/host") else ""
            if host != told:
                self._store.set(f"coll/{host}/{self._rank}", self._report.hex())
                told = host
            self._pause(0)
        return answer

    def _has(self, key: str) -> bool:
        return self._store.check([key])

    def _take(self, key: str) -> bytes | None:
        if not self._has(key):
            return None
        value = self._store.get(key)
        self._store.delete_key(key)
        return bytes.fromhex(value.decode())

    def _pause(self, awaited: int) -> None:
        waited = time.monotonic() - self._start
        if waited >= self._timeout:
            raise self._lateness(awaited, self._timeout)
        if waited >= _WARNING_TIME and self._rank == 0 and not self._has_warned:
            self._has_warned = True
            warnings.warn(str(self._lateness(awaited, _WARNING_TIME)), stacklevel=1)
        time.sleep(min(0.001 + waited / 8, 0.25))

    def _lateness(self, awaited: int, seconds: float) -> Error:
        late = f"coll: the group had not met after {seconds:g} s"
        if self._rank != 0:
            return Error(f"{late}; if rank 0 has come, it says who is missing", "bootstrap")
        others = range(awaited + 1, self._size)
        missing = [awaited, *(r for r in others if not self._has(f"coll/{self._name}/{r}"))]
        shown = ", ".join(map(str, missing[:20]))
        return Error(f"{late}; ranks missing ({len(missing)}): {shown}", "bootstrap", missing)
