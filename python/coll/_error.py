from collections.abc import Sequence

from torch.distributed import DistBackendError


class Error(DistBackendError):
    """What a failed call raises. Later calls on the same group raise it again.

    `code` is "mismatch", "peer_lost", "timeout", "aborted", "bootstrap", "invalid_argument" or
    "resource". `ranks` are those at fault, numbered within the group. `history` is the ranks'
    latest calls, as JSON.
    """

    __module__ = "coll"

    def __init__(
        self, message: str, code: str = "", ranks: Sequence[int] = (), history: str = "[]"
    ) -> None:
        super().__init__(message.replace("(COLL_TIMEOUT)", "(the timeout of its group)"))
        self.code = code
        self.ranks = list(ranks)
        self.history = history
