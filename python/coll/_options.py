"""A process group's methods take an options object, or else its fields one by one."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from torch import Tensor
from torch._C._distributed_c10d import Work

Method = Callable[..., Work | None]


class Options(NamedTuple):
    root: int = 0
    op: Any = None
    timeout: timedelta | None = None
    is_blocking: bool = False


def takes_options(*fields: str, lists: bool = True) -> Callable[[Method], Method]:
    """Gives a method whose last parameter is an `Options` both of PyTorch's forms.

    They are `reduce([tensor], opts)` and `reduce(tensor, root, op, timeout)`. `fields` are those
    before the timeout, and `lists` says that the first form has its arguments in lists.
    """

    def decorate(method: Method) -> Method:
        count = method.__code__.co_argcount - 2

        @functools.wraps(method)
        def call(self: object, *arguments: Any, opts: Any = None, **named: Any) -> Work | None:
            data, rest = arguments[:count], arguments[count:]
            if rest and hasattr(rest[0], "timeout"):
                opts = rest[0]
            if opts is not None:
                root, op = getattr(opts, "rootRank", 0), getattr(opts, "reduceOp", None)
                options = Options(root, op, opts.timeout, not getattr(opts, "asyncOp", True))
            else:
                options = Options(**dict(zip((*fields, "timeout"), rest, strict=False)), **named)
            if lists and any(isinstance(each, Tensor) for each in data):
                data = tuple([each] for each in data)
            return method(self, *data, options)

        return call

    return decorate
