"""Runs tasks in worker processes, so that a crash or a hang costs one task and no more.

The standard pools cannot do that: a dead worker breaks the whole pool, and a running task cannot be stopped.
Here each worker has its own pipe and one task at a time, so the parent always knows which task it lost.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

import psutil

from .output import make_printing_safe
from .quiet import quietly

Task = TypeVar("Task")
Answer = TypeVar("Answer")

POLL_SECONDS = 0.5  # how soon a parent or a worker notices that the other is gone, or that a task is overdue
# Importing pyarrow or polars starts these threads. They tidy up, and no computation waits for them.
HOUSEKEEPING_THREADS = ("jemalloc", "polars-ooc")


@dataclass(frozen=True)
class Lost:
    """Stands for the answer to a task that timed out or whose worker died. ``cause`` is a clause."""

    cause: str
    timed_out: bool = False


def _why_no_workers() -> str | None:
    if multiprocessing.current_process().daemon:
        return "this process is a daemon, such as a worker of multiprocessing.Pool; use a ProcessPoolExecutor"
    if os.name == "posix" and signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
        return "SIGCHLD is ignored, which hides their ends; set it to signal.SIG_DFL"
    return None


def can_fork() -> bool:
    """Whether a forked copy of this process would work.

    A copy has the whole state of its parent, but none of its other threads, and would wait for ever on a pool
    such as JAX's or OpenMP's. OpenBLAS ends its threads at a fork, so the threads are counted after a trial fork.
    """
    if sys.platform != "linux" or threading.active_count() > 1 or _why_no_workers():
        return False
    with quietly():
        if (child := os.fork()) == 0:
            os._exit(0)
    os.waitpid(child, 0)
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            names.append((thread / "comm").read_text())
    return sum(not name.startswith(HOUSEKEEPING_THREADS) for name in names) == 1


def supervise(
    prepare: Callable[[], Callable[[Task], Answer]],
    tasks_of_a_worker: Callable[[], Iterator[Task]],
    count: int,
    *,
    fork: bool,
    timeout: float | None = None,
) -> Generator[tuple[Task, Answer | Lost]]:
    """Yield each task with its answer as it finishes. Closing the generator kills the workers.

    Parameters
    ----------
    prepare
        Called once in each worker. It returns the function that answers a task, never with None. Its exceptions
        are raised here.
    tasks_of_a_worker
        Called here for each new worker, which is dismissed when these tasks run out. A lost worker is replaced.
    count
        The most workers at one time.
    fork
        Whether workers are copies of this process, or fresh interpreters that are sent ``prepare``.
    timeout
        The seconds that one task may take. Starting a worker does not count. The processes that a worker started
        end with it.
    """
    if reason := _why_no_workers():
        raise ValueError(f"A timeout or several jobs need worker processes, but {reason}.")
    workers: list[_Worker] = []
    try:
        while True:
            while len(workers) < count:
                tasks = tasks_of_a_worker()
                if (task := next(tasks, None)) is None:
                    break
                workers.append(_Worker(prepare, fork, tasks, timed=timeout is not None))
                workers[-1].assign(task)
            if not workers:
                return
            wait([worker.pipe for worker in workers], POLL_SECONDS)
            for worker in list(workers):
                if (answer := worker.answer(timeout or inf)) is None:
                    continue
                yield worker.task, answer
                if isinstance(answer, Lost) or (task := next(worker.tasks, None)) is None:
                    worker.kill()
                    workers.remove(worker)
                else:
                    worker.assign(task)
    finally:
        for worker in workers:
            worker.kill()


def in_parallel(
    function: Callable[[Task], Answer], tasks: Iterable[Task], count: int
) -> Generator[tuple[Task, Answer]]:
    """Each task with ``function``'s answer, in any order. A lost task is a ChildProcessError."""
    waiting = iter(tasks)
    if count == 1:
        yield from ((task, function(task)) for task in waiting)
        return
    for task, answer in supervise(lambda: function, lambda: waiting, count, fork=can_fork()):
        if isinstance(answer, Lost):
            raise ChildProcessError(f"A task was lost, because {answer.cause}.")
        yield task, answer


class _Worker:
    """The parent's end of one worker process."""

    def __init__(self, prepare: Callable[[], Any], fork: bool, tasks: Iterator[Any], *, timed: bool) -> None:
        # Unlike "spawn", loky does not run the user's script again in each worker.
        from joblib.externals.loky.backend import get_context

        self.tasks = tasks
        self.pipe, their_pipe = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context("fork") if fork else get_context("loky")
        self.process = context.Process(target=_serve, args=(prepare, their_pipe, timed))
        with quietly():  # Python warns of a fork beside any thread, a housekeeping one too
            self.process.start()
        their_pipe.close()

    def assign(self, task: Any) -> None:
        self.task, self.deadline = task, inf
        with suppress(ConnectionError):  # ``answer`` reports its death
            self.pipe.send(task)

    def answer(self, timeout: float) -> Any:
        """The task's answer or its loss, or None while it is running."""
        alive = self.process.is_alive()
        if alive and not self.pipe.poll():
            overdue = time.monotonic() >= self.deadline
            return Lost(f"it took more than {timeout:g} s", timed_out=True) if overdue else None
        try:
            # A process that it started may hold the pipe open.
            message = self.pipe.recv() if self.pipe.poll() else self._death()
        except (EOFError, OSError):
            return self._death()
        if isinstance(message, BaseException):
            raise message
        self.deadline = time.monotonic() + timeout
        return message

    def _death(self) -> Lost:
        self.process.join()
        code = self.process.exitcode
        if code >= 0:
            return Lost(f"its worker process exited with status {code}")
        return Lost(f"its worker process was ended by signal {-code} ({signal.strsignal(-code)})")

    def kill(self) -> None:
        if self.process.is_alive():
            _kill_descendants(self.process.pid)
            # loky's processes lack ``kill``, and Windows lacks SIGKILL.
            os.kill(self.process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        _kill_group(self.process.pid)
        self.process.join()
        self.pipe.close()


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _kill_group(pid: int) -> None:
    """A process that has lost its parent is no one's descendant, but stays in the group of a timed worker."""
    with suppress(AttributeError, OSError):  # Windows has no groups, and other workers lead none
        os.killpg(pid, signal.SIGKILL)


def _serve(prepare: Callable[[], Callable[[Any], Any]], pipe: Connection, timed: bool) -> None:
    """The life of a worker."""
    if timed and os.name == "posix":
        os.setsid()  # a group of its own, at the price of the terminal's Ctrl-Z
    make_printing_safe()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        work = prepare()
        while True:
            task = pipe.recv()
            pipe.send(None)  # the task's time starts now
            answer = work(task)
            print(end="", flush=True)  # what the task printed would be lost when the worker is killed
            pipe.send(answer)
    except BaseException as error:
        with suppress(ConnectionError):
            pipe.send(error)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(POLL_SECONDS)
    _kill_descendants(os.getpid())
    _kill_group(os.getpid())
    os._exit(1)
