"""From an input to the codes that a gallery stores, and to those that it is searched with."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
import torch

from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.gallery.items import WHOLE, StoredView, pack, unpack
from mvdzoo.gallery.nearest import Hit, best_of
from mvdzoo.gallery.text_search import TEXT, TEXT_ONLY, Lookup, Queries, wording_codes
from mvdzoo.inference import Inference
from mvdzoo.model import MultiViewDisentangler

Code = Literal["consistent", "specific"]


Search = Callable[[Lookup, int], list[list[Hit]]]  # gives each query's `top` hits


def kind_of(inputs: Inputs, view: str) -> str:
    """Text among a model's own views shares their space, so it counts as a vector."""
    if view in inputs.texts:
        return TEXT
    return "picture" if inputs.config.view(view).kind == "picture" else "vector"


@torch.no_grad()
def stored_codes(
    model: MultiViewDisentangler, inputs: Inputs, code: Code
) -> list[list[StoredView]]:
    """For each item, a code for each view; before them its own, if it has several beside text."""
    if code == "specific":
        return _specific_codes(model, inputs)
    items, stored = Inference(model, inputs), []
    network, kind = items.network, partial(kind_of, inputs)
    for features in items.features():
        whole = network.without_text(features)
        if len(inputs.columns) == 1:  # its code includes the views that are derived from it
            (name,) = inputs.columns
            codes = Batch({name: features.select(name, whole)}, features.present[:, :1])
        else:
            codes = network.consistent_by_view(features)
            for name in _weightless(model, inputs):  # their own code is the same for all items
                codes.values[name] = features.select(name, whole)
        found = _by_item(codes, kind)
        for views, packed in zip(found, pack(whole), strict=True):
            views[:0] = [StoredView(WHOLE, views[0].kind, code=packed)] if views[1:] else []
        if features.text is not None:
            texts = _by_item(features.text.map(lambda _, x: wording_codes(network, x)), kind)
            for views, more, packed in zip(
                found, texts, pack(network.consistent(features)), strict=True
            ):
                views += more if views else [StoredView(WHOLE, TEXT_ONLY, code=packed), *more]
        stored += found
    return stored


def prepare_search(model: MultiViewDisentangler, inputs: Inputs, code: Code) -> Search:
    """Encodes now, so that the gallery is not locked meanwhile."""
    if code == "specific":
        items = _specific_codes(model, inputs)
        return lambda lookup, top: [
            search_like(model, views, code)(lookup, top)[0] for views in items
        ]
    if weightless := _weightless(model, inputs):
        counted = [inputs.present(name) for name in inputs.columns if name not in weightless]
        if not np.any(counted, 0).all():
            raise ValueError(
                f"The view {weightless[0]!r} has the weight 0 in this model, so it cannot find "
                f"items. Give each query a view that counts: {model.view_weights}."
            )
    return Queries.encoded(Inference(model, inputs, model.show_progress)).search


def search_like(model: MultiViewDisentangler, views: Sequence[StoredView], code: Code) -> Search:
    """The search for one item whose codes are known."""

    def search(lookup: Lookup, top: int) -> list[list[Hit]]:
        if code == "consistent":
            return Queries.stored(model, views).search(lookup, top)
        found = (lookup.nearest(unpack([view.code]), top, [view.kind])[0] for view in views)
        return [best_of(chain.from_iterable(found), top)]

    return search


def with_whole(views: Sequence[StoredView], code: Code) -> list[StoredView]:
    """The codes of an item whose views were not encoded together: its own is their mean."""
    own = [x for x in views if x.name != WHOLE and x.kind != TEXT]
    texts = [x for x in views if x.kind == TEXT]
    if not own:
        return [x for x in views if x.kind == TEXT_ONLY] + texts
    if code == "consistent" and len(own) > 1:
        (mean,) = pack(unpack(view.code for view in own).mean(0, keepdim=True))
        own.insert(0, StoredView(WHOLE, own[0].kind, code=mean))
    return own + texts


def _weightless(model: MultiViewDisentangler, inputs: Inputs) -> list[str]:
    return [name for name in inputs.columns if model.view_weights.get(name) == 0]


def _specific_codes(model: MultiViewDisentangler, inputs: Inputs) -> list[list[StoredView]]:
    """Each of a model's views has a space of its own, so its name stands as the kind."""
    codes = model.encode_specific(inputs)
    has = {name: torch.from_numpy(inputs.present(name)) for name in codes}
    rows = {name: codes[name].cpu()[has[name]] for name in codes}
    batch = Batch(rows, torch.stack(list(has.values()), 1))
    return _by_item(batch, lambda name: model.config.view(name).name)


def _by_item(codes: Batch, kind: Callable[[str], str]) -> list[list[StoredView]]:
    stored: list[list[StoredView]] = [[] for _ in range(len(codes))]
    for name, (rows, has) in zip(codes.values, codes.pairs(), strict=True):
        for item, packed in zip(has.nonzero()[:, 0].tolist(), pack(rows), strict=True):
            stored[item].append(StoredView(name, kind(name), code=packed))
    return stored
