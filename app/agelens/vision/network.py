"""Runs an ONNX network that takes a batch of RGB bytes."""

import os
from functools import cached_property

from agelens.arrays import Floats, Pixels

# Unless told before it loads, ONNX Runtime stores a device id and reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class Network:
    """One thread a call: photos run side by side instead, which never oversubscribes the cores."""

    def __init__(self, model: bytes) -> None:
        self.model = model

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        """Made on first use, so that a command pays only for the networks that it runs."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Both would keep memory for every photo size ever seen.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        return onnxruntime.InferenceSession(self.model, options, providers=["CPUExecutionProvider"])

    def __call__(self, batch: Pixels) -> Floats:
        output: Floats = self._session.run(None, {"pixels": batch})[0]
        return output
