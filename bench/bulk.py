"""`agelens predict` on many files: its rate against the in-process one, and its memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from agelens import Estimator
from agelens.process import available_cores, claim_process
from bench.common import resident_mb, seconds, show
from bench.photos import Photos, saved


def main(data: Path, files: int = 10_000, height: int = 640) -> None:
    photos = [saved(each.resize((height * 3 // 4, height))) for each in Photos(data).portraits(100)]
    claim_process()
    estimator = Estimator()
    direct = 5 * len(photos) / seconds(lambda: [estimator.predict(each) for each in photos * 5])
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(files):
            path = Path(scratch, f"{number // 1000:03}", f"{number % 1000:03}.jpg")
            path.parent.mkdir(exist_ok=True)
            if number < len(photos):
                path.write_bytes(photos[number])
            else:
                os.link(Path(scratch, "000", f"{number % len(photos):03}.jpg"), path)
        start, sizes = time.perf_counter(), []
        process = subprocess.Popen(
            [sys.executable, "-m", "agelens", "predict", scratch, "--out", f"{scratch}/out.jsonl"]
        )
        while process.poll() is None:
            sizes.append(sum(resident_mb(process.pid)))
            time.sleep(0.2)
        rate = files / (time.perf_counter() - start)
    row = {
        "files a second": rate,
        "in process, one core": direct,
        "share of that x cores": rate / direct / available_cores(),
        "MB in each quarter": " ".join(f"{np.median(part):.0f}" for part in np.array_split(sizes, 4)),
    }
    show(f"{files:,} files", {"": row})


if __name__ == "__main__":
    typer.run(main)
