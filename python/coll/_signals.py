"""Whether a blocking collective may run on its caller's thread.

Signal handlers would then run from inside the call, and could not wait for a collective of their
own. Lightning's do, to save a checkpoint when a job is preempted.
"""

# The module signal wraps this in a conversion that takes longer than a small collective.
from _signal import getsignal  # type: ignore[import-not-found]
from signal import SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, default_int_handler

_SIGNALS = tuple(map(int, (SIGTERM, SIGUSR1, SIGUSR2, SIGHUP, SIGALRM)))


def has_signal_handlers() -> bool:
    """Counts the signals that are sent to stop a job."""
    if any(map(callable, map(getsignal, _SIGNALS))):
        return True
    on_interrupt = getsignal(SIGINT)
    return on_interrupt is not default_int_handler and callable(on_interrupt)
