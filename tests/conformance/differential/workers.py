"""Does each piece of work in a forked process, so that a crash or an endless loop costs only that piece."""

import contextlib
import multiprocessing
import multiprocessing.connection
import resource
import signal

FORK = multiprocessing.get_context("fork")


class TooSlow(BaseException):
    """No `except Exception` in a library may swallow it."""


@contextlib.contextmanager
def time_limit(seconds):
    """Counts the processor's time, so that a busy machine gives the same outcome."""

    def expire(*_):
        raise TooSlow(f"it takes over {seconds} s")

    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _work(function, item, seconds, pipe):
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pipe.send(function(item))


def each_in_a_process(function, items, jobs, seconds):
    """Gives each item with its result, or with a ChildProcessError if the process died or used up its seconds."""
    waiting, running = list(reversed(items)), {}
    while waiting or running:
        while waiting and len(running) < jobs:
            ours, theirs = FORK.Pipe(duplex=False)
            item = waiting.pop()
            process = FORK.Process(target=_work, args=(function, item, seconds, theirs))
            process.start()
            theirs.close()
            running[ours] = item, process
        for pipe in multiprocessing.connection.wait(running):
            item, process = running.pop(pipe)
            try:
                result = pipe.recv()
            except EOFError:
                process.join()
                result = ChildProcessError(f"the process ended with status {process.exitcode}")
            process.join()
            yield item, result
