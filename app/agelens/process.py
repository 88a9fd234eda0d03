"""One photo a core: how many there are, and keeping each library on its own."""

import cv2
from threadpoolctl import threadpool_limits


def available_cores() -> int:
    """Counts the CPU set and a container's quota, not the host's cores."""
    from joblib import cpu_count  # slow to import, and not needed for a single photo

    return int(cpu_count())


def use_one_thread() -> None:
    cv2.setNumThreads(0)
    threadpool_limits(1)
