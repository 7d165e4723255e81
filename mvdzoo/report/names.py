"""The group names that a user saves from the page, and how they reach a model."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from mvdzoo.clustering.k_means import quietly
from mvdzoo.config import ClustersConfig
from mvdzoo.files import PathLike
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report.findings import Findings

_FITTED_ITEMS = 10_000
_MAX_HEAD_WEIGHTS = 600_000  # 3 MB of the page


def describe_groups(
    model: MultiViewDisentangler, findings: Findings, ids: list[str]
) -> dict[str, Any]:
    """What the page needs to name the groups. With no `command`, the names stay in the page."""
    names, clusters = findings.groups.names, findings.groups.clusters
    fingerprint = _fingerprint(model)
    head = None if model.clusters else _head(findings)
    command = None
    if findings.are_fixed or head:
        is_published = isinstance(model.source, str)
        command = f"mvdzoo name {model.source if is_published else 'MODEL'} names.json"
        command += " -o named-model" if is_published or head else ""
    grouping = () if findings.are_fixed else (ids, clusters.tolist())
    return {
        "names": names,
        "fixed": findings.are_fixed,
        "model": fingerprint,
        "key": hashlib.sha256(json.dumps([fingerprint, names, grouping]).encode()).hexdigest(),
        "head": head,
        "command": command,
    }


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
    """A linear map from codes to these groups, as base64 of its float32 weights."""
    count, codes = len(findings.groups.names), findings.projected
    if count < 2 or count * codes.shape[1] > _MAX_HEAD_WEIGHTS:
        return None
    rows = findings.typical_first()  # the groups take turns, so a start of it holds them all
    rows = torch.cat([rows[:count], rows[count :: 1 + len(rows) // _FITTED_ITEMS]])
    length = codes.norm(dim=1).mean().clamp_min(1e-9).item()
    classifier = LogisticRegression(C=100, fit_intercept=False)
    with quietly():
        classifier.fit((codes[rows] / length).numpy(), findings.groups.clusters[rows].numpy())
    fitted = classifier.coef_ / length
    weight = np.zeros((count, codes.shape[1]), "<f4")
    weight[classifier.classes_[-len(fitted) :]] = fitted  # two classes share one row
    return base64.b64encode(weight.tobytes()).decode()


@torch.no_grad()
def _add_clusters(model: MultiViewDisentangler, settings: ClustersConfig, head: Any) -> None:
    try:
        values = np.frombuffer(base64.b64decode(head), "<f4")
        weight = torch.tensor(values.reshape(len(settings.names), model.config.encoder.dim))
    except (ValueError, TypeError) as error:
        raise ValueError("The names file has lost or gained a group. Save it again.") from error
    with torch.random.fork_rng(devices=[]):
        layer = model.add_clusters(settings).eval().head
    # The head takes features, so the projection, which is affine, is folded into it.
    unit = torch.eye(layer.in_features, device=model.device)
    origin, weight = model.projection.transform(0 * unit[0]), weight.to(unit)
    layer.weight.copy_(weight @ (model.projection.transform(unit) - origin).T)
    layer.bias.copy_(weight @ origin)
    model.card = None  # its card describes a model without clusters
