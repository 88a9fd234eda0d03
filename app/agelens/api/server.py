"""Runs the service: one worker process a core."""

import gc
import logging.config
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from agelens.api.connection import GuardedConnection
from agelens.api.logs import log_config
from agelens.api.settings import Settings
from agelens.api.supervisor import Supervisor
from agelens.errors import AgelensError
from agelens.process import available_cores, claim_process


def serve(settings: Settings) -> None:
    logging.config.dictConfig(log_config(settings.log_level))
    settings.check_environment()
    cores = available_cores()
    workers = settings.workers or cores
    # uvicorn raises the signal again once it has drained; by default that would skip the clean-up below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="agelens-") as folder:
        shared = Path(folder)
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        config = uvicorn.Config(
            partial(_worker_app, settings, shared, workers, max(1, cores // workers)),
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=workers,
            http=partial(GuardedConnection, idle_timeout=settings.idle_timeout),  # type: ignore[arg-type]
            ws="none",
            log_config=log_config(settings.log_level),
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=settings.keep_alive_timeout,
            timeout_worker_healthcheck=60,
        )
        # What `uvicorn.run` does, which accepts only an import string when there are several workers.
        if workers == 1:
            uvicorn.Server(config).run()
            return
        supervisor = Supervisor(config, sockets=[config.bind_socket()])
        supervisor.run()
        for worker in supervisor.processes:
            if worker.exitcode == STARTUP_FAILURE:
                raise AgelensError((shared / f"failure-{worker.pid}").read_text("utf-8"))


def _worker_app(settings: Settings, shared: Path, workers: int, threads: int) -> Any:
    # prometheus_client reads its multiprocess setting when it is imported, and the parent needs none of this.
    from agelens.api.application import application

    logging.captureWarnings(True)
    claim_process()
    try:
        app = application(settings, threads, workers, shared)
    except (AgelensError, OSError) as error:
        if workers == 1:
            raise
        # The parent says it once, plainly, without loading the bundle itself.
        (shared / f"failure-{os.getpid()}").write_text(str(error), "utf-8", "backslashreplace")
        sys.exit(STARTUP_FAILURE)
    gc.freeze()  # start-up's objects stay; scanning them would stall requests
    return app
