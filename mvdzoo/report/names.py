"""The group names that a user saves from the page, and how they reach a model."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from mvdzoo.clustering.logistic import logistic_head
from mvdzoo.config import ClustersConfig
from mvdzoo.files import PathLike
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report.findings import Findings

_FITTED_ITEMS = 10_000  # several for each dimension of the widest code
_PENALTY = 0.01  # slight: the head is to reproduce the groups
_MAX_HEAD_WEIGHTS = 600_000  # 3 MB of the page


def describe_groups(
    model: MultiViewDisentangler, findings: Findings, ids: list[str]
) -> dict[str, Any]:
    """What the page needs to name the groups. With no `command`, the names stay in the page."""
    names, clusters = findings.groups.names, findings.groups.clusters
    fingerprint = _fingerprint(model)
    head = None if model.clusters else _head(findings)
    command, is_published = None, isinstance(model.source, str)
    source = model.source if is_published else "MODEL"
    if findings.are_fixed or head:
        command = f"mvdzoo name {source} names.json"
        command += " -o named-model" if is_published or head else ""
    grouping = (ids, clusters.tolist())
    return {
        "names": names,
        "fixed": findings.are_fixed,
        "model": fingerprint,
        "key": _digest([fingerprint, names, () if findings.are_fixed else grouping]),
        "moves_key": _digest([fingerprint, names, grouping]),
        "head": head,
        "command": command,
        "hints_command": f"mvdzoo cluster {source} DATA --hints hints.csv",
    }


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def apply_names(model: MultiViewDisentangler, path: PathLike) -> None:
    """Give `model` the names in a file that its report saved.

    A model without fixed clusters gains the report's groups as its clusters.
    """
    try:
        saved = json.loads(Path(path).read_bytes())
        names, made_for, head = tuple(saved["names"]), saved["model"], saved.get("head")
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a file from a report's 'Save names' button.") from error
    if made_for != _fingerprint(model):
        raise ValueError(
            f"{path} names the groups of another model, or of an earlier fit. "
            "Give the model that the report was made with."
        )
    if model.clusters is None:
        _add_clusters(model, ClustersConfig(names).renamed(names), head)
    else:
        model.cluster_names = names


def _fingerprint(model: MultiViewDisentangler) -> str:
    """Of the layers that number the groups: a second fit numbers them differently."""
    digest = hashlib.sha256(model.fingerprint().encode())
    if model.clusters is not None:
        digest.update(model.clusters.head.weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()


def _head(findings: Findings) -> str | None:
    """From codes to these groups: base64 of float32 rows, each a weight and then its bias."""
    count, codes = len(findings.groups.names), findings.projected
    if count < 2 or count * codes.shape[1] > _MAX_HEAD_WEIGHTS:
        return None
    rows = findings.typical_first()  # the groups take turns, so a start of it holds them all
    rows = torch.cat([rows[:count], rows[count :: 1 + len(rows) // _FITTED_ITEMS]])
    length = codes.norm(dim=1).mean().clamp_min(1e-9).item()
    clusters = findings.groups.clusters[rows]
    weight, bias = logistic_head(codes[rows] / length, clusters, count, _PENALTY)
    head = torch.cat([weight / length, bias[:, None]], 1)
    return base64.b64encode(head.numpy().astype("<f4").tobytes()).decode()


@torch.no_grad()
def _add_clusters(model: MultiViewDisentangler, settings: ClustersConfig, head: Any) -> None:
    count, dim = len(settings.names), model.config.encoder.dim
    try:
        values = torch.tensor(np.frombuffer(base64.b64decode(head), "<f4")).to(model.device)
        # The files of earlier releases have no bias.
        rows = F.pad(values.view(count, dim), (0, 1)) if len(values) == count * dim else values
        weight, bias = rows.view(count, dim + 1).split(dim, 1)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError("The names file has lost or gained a group. Save it again.") from error
    with torch.random.fork_rng(devices=[]):
        layer = model.add_clusters(settings).eval().head
    # The head takes features, so the projection, which is affine, is folded into it.
    unit = torch.eye(layer.in_features, device=model.device)
    origin = model.projection.transform(0 * unit[0])
    layer.weight.copy_(weight @ (model.projection.transform(unit) - origin).T)
    layer.bias.copy_(weight @ origin + bias[:, 0])
    model.card = None  # its card describes a model without clusters
