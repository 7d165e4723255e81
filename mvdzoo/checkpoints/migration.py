"""Opening checkpoints of earlier released formats. Their files are left as they are."""

from typing import Any

import torch
from torch import Tensor

FORMAT_VERSION = 3
_FORMAT_1_HOMES = {"head": "clusters.", "vaes": "decoders.", "completer": "decoders."}


def migrate_config(fields: dict[str, Any], version: Any) -> dict[str, Any]:
    """Whatever a format added defaults to how the earlier ones behaved."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade mvdzoo"
        )
    if version == 1:
        size = fields.pop("size")
        fields["views"] = [view | {"kind": "picture", "size": size} for view in fields["views"]]
        fields["clusters"] = {"names": fields.pop("cluster_names")}
    return fields


def migrate_tensors(tensors: dict[str, Tensor], version: int) -> dict[str, Tensor]:
    if version == 1:
        tensors = {_FORMAT_1_HOMES.get(k.partition(".")[0], "") + k: v for k, v in tensors.items()}
    if version <= 2:
        tensors = {
            k.replace("decoders.carrier.", "decoders.translator."): v for k, v in tensors.items()
        }
    if version == 2 and "decoders.descriptions.ridges" in tensors:  # its views were not related
        views, departures = tensors["decoders.descriptions.ridges"].shape
        codes = len(tensors["decoders.codes.covariance"])
        tensors["decoders.relations.explained"] = torch.zeros(departures, codes)
        tensors["decoders.relations.remainder"] = torch.zeros(codes + 32, departures)
        tensors["decoders.relations.shares"] = torch.full((views, 3), torch.nan)
    return tensors
