"""A clock that other work does not move. Give it to a `benchmark` mark, or as --benchmark-timer=clocks.cpu_seconds."""

import resource
import time


def cpu_seconds():
    """Return the processor time of this process, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
