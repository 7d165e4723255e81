"""The card of a model that has none of its own."""

import re

from mvdzoo.config import ModelConfig

_CARD = """\
---
library_name: mvdzoo
pipeline_tag: image-feature-extraction
tags: [multi-view, clustering, disentanglement]
---

# A multi-view model made with mvdzoo

It sorts items of {views} view(s) into {clusters} clusters, and reads pictures at {size}×{size}
with the encoder `{encoder}`. It was trained without labels.

```python
from mvdzoo import MultiViewDisentangler

model = MultiViewDisentangler.from_pretrained("this folder, or owner/repo")
clusters = model.cluster("pictures/")
```

The model can draw pictures like its training pictures. Share it only with people who may see those.
"""


def default_card(config: ModelConfig) -> str:
    return _CARD.format(
        views=len(config.views),
        clusters=len(config.clusters.names) if config.clusters else "its",
        size=config.size,
        encoder=config.encoder.backbone or config.encoder.kind,
    )


def is_default_card(text: str) -> bool:
    """Whether a card is still as it was generated, for this model or any other."""
    return bool(re.fullmatch(r"[^\s`]+".join(map(re.escape, re.split(r"{\w+}", _CARD))), text))
