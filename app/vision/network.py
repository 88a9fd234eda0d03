"""Runs an ONNX network that takes a batch of RGB bytes."""

import onnxruntime

from app.arrays import Floats, Pixels


class Network:
    """One thread a call: photos run side by side instead, which never oversubscribes the cores."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Both would keep memory for every photo size ever seen.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, batch: Pixels) -> Floats:
        output: Floats = self._session.run(None, {"pixels": batch})[0]
        return output
