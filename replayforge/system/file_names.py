"""Checks that an output file's extension matches what a command writes to it."""

import mimetypes
from pathlib import Path

# File extensions that Python's `mimetypes` table lacks.
_MODELS = (
    "ckpt engine gguf hdf5 joblib keras litert mlmodel mlpackage onnx ort pb pbtxt pickle pkl pt "
    "pt2 pte pth safetensors savedmodel tflite torchscript trt"
)
_DATA = "arrow db feather jsonl mat ndjson npy npz ods parquet sqlite tfevents toml xlsx yaml yml"
_OTHERS = "7z bz2 docx gz lz4 md mkv rar tgz webp xz zst"


def require_format(path: Path, what: str, *extensions: str) -> None:
    """Refuses the extension of another known format. An unknown one, such as `.v2`, passes."""
    known = {f".{name}" for name in f"{_MODELS} {_DATA} {_OTHERS}".split()}
    known |= mimetypes.MimeTypes().types_map[True].keys()
    if path.suffix.lower() in known - set(extensions):
        suggestion = path.with_suffix(extensions[0] if extensions else "")
        raise ValueError(f"{what}, not as {path.suffix}; use a name such as {suggestion.name!r}")
