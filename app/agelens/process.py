"""The choices that affect a whole process. Only agelens' own commands and workers make them; the library never does."""

import cv2
import pillow_heif
from PIL import Image


def available_cores() -> int:
    """Counts the CPU set and a container's quota, not the host's cores."""
    from joblib import cpu_count  # slow to import, and not needed for a single photo

    return int(cpu_count())


def claim_process(one_thread: bool = True) -> None:
    """Set the libraries up for a process that is ours. Photos run side by side, so each gets one thread."""
    Image.MAX_IMAGE_PIXELS = None  # `decode` applies its own limit, which is a setting
    # malloc returns blocks this large to the system; it would keep smaller ones.
    Image.core.set_block_size(2**26)  # type: ignore[attr-defined]
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # a bad file is reported as an error instead
    pillow_heif.options.THUMBNAILS = pillow_heif.options.DEPTH_IMAGES = pillow_heif.options.AUX_IMAGES = False
    if one_thread:
        from threadpoolctl import threadpool_limits  # importing it sets an environment variable

        cv2.setNumThreads(0)
        threadpool_limits(1)
        pillow_heif.options.DECODE_THREADS = 1
