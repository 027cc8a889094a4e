"""Names that users give to the files that commands write."""

import mimetypes
from pathlib import Path

# Those that Python's own table of media types lacks.
_MODELS = (
    "ckpt engine gguf hdf5 joblib keras litert mlmodel mlpackage onnx ort pb pbtxt pickle pkl pt "
    "pt2 pte pth safetensors savedmodel tflite torchscript trt"
)
_DATA = "arrow db feather jsonl mat ndjson npy npz ods parquet sqlite tfevents toml xlsx yaml yml"
_OTHERS = "7z bz2 docx gz lz4 md mkv rar tgz webp xz zst"


def require_format(path: Path, what: str, *endings: str) -> None:
    """Refuses an ending that stands for another format. One such as `.v2` stands for none."""
    known = {f".{name}" for name in f"{_MODELS} {_DATA} {_OTHERS}".split()}
    known |= mimetypes.MimeTypes().types_map[True].keys()
    if path.suffix.lower() in known - set(endings):
        fitting = path.with_suffix(endings[0] if endings else "")
        raise ValueError(f"{what}, not as {path.suffix}; use a name such as {fitting.name!r}")
