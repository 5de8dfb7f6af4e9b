"""The threads that complete futures."""

import queue
import threading
from collections.abc import Callable


class Threads:
    """Runs each job at once, on an idle thread or a new one.

    A future's callback may wait for another future, so no job can wait its turn. Those of
    concurrent.futures would be joined at exit before the calls that they wait for can be ended.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []

    def run(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            thread = threading.Thread(target=self._serve, name="coll", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._jobs.put(job)

    def join(self) -> None:
        threads, self._threads = self._threads, []
        for _ in threads:
            self._jobs.put(None)
        for thread in threads:
            if thread is not threading.current_thread():
                thread.join()
        self._idle = threading.Semaphore(0)

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            del job  # It holds tensors.
            self._idle.release()
