"""Features whose libraries a plain install leaves out."""

from importlib.util import find_spec

_MODULES = {"onnx": "onnxscript", "plots": "matplotlib"}
_MODULES |= {"excel": "openpyxl", "parquet": "pyarrow", "anndata": "mudata"}


def require_extra(extra: str) -> None:
    if find_spec(module := _MODULES[extra]) is None:
        raise ModuleNotFoundError(
            f'This needs the {extra} extra: pip install ".[{extra}]" in a clone of mvdzoo.',
            name=module,
        )
