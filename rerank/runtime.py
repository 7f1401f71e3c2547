"""onnxruntime sessions that stay offline and survive a fork. The embedder uses them too."""

import os
from typing import Any

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"

# onnxruntime reports to Microsoft unless this is set as it loads. Its uploader is also a thread
# that hangs or aborts a forked child at exit. Afterwards the environment is as it was.
_was_set = _NO_TELEMETRY in os.environ
os.environ.setdefault(_NO_TELEMETRY, "1")
try:
    import onnxruntime
finally:
    if not _was_set:
        del os.environ[_NO_TELEMETRY]


def new_session(model: str | bytes) -> Any:
    """From a file's path or its content. Each run uses only the thread that calls it."""
    options = onnxruntime.SessionOptions()
    # A session without threads of its own neither spins when idle nor hangs after a fork.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if isinstance(model, bytes):
        # A graph may point at weights in other files, which would be unverified.
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.devnull)
    # On a CPU, this fused step is slower than the two that it replaces.
    slow = ["SkipLayerNormFusion"]
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], disabled_optimizers=slow
    )
