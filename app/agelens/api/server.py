"""Runs the service: one worker process a core, each with one inference thread."""

import gc
import logging
import math
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn

from agelens.api.connection import GuardedConnection
from agelens.api.logs import log_config
from agelens.api.settings import Settings
from agelens.bundle.folder import Bundle
from agelens.process import available_cores, claim_process


def serve(settings: Settings) -> None:
    cores = available_cores()
    workers = settings.workers or cores
    if workers > 1:
        Bundle.load(settings.model)  # a bad bundle gets one plain message here, not a traceback from each worker
    # uvicorn raises the signal again once it has drained; by default that would skip the clean-up below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="agelens-") as shared:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        config = uvicorn.Config(
            partial(_worker_app, settings, Path(shared), max(1, cores // workers)),
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=workers,
            http=GuardedConnection,
            ws="none",
            log_config=log_config(settings.log_level),
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=math.ceil(settings.idle_timeout),
            timeout_worker_healthcheck=60,
        )
        # What `uvicorn.run` does, which accepts only an import string when there are several workers.
        if workers == 1:
            uvicorn.Server(config).run()
        else:
            uvicorn.supervisors.Multiprocess(config, sockets=[config.bind_socket()]).run()


def _worker_app(settings: Settings, shared: Path, threads: int) -> Any:
    # prometheus_client reads its multiprocess setting when it is imported, and the parent needs none of this.
    from agelens.api.application import create_app

    logging.captureWarnings(True)
    claim_process()
    app = create_app(settings, shared, threads)
    gc.freeze()  # start-up's objects stay; scanning them would stall requests
    return app
