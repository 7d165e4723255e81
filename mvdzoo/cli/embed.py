"""Example: mvdzoo embed edge-mnist digits/ -o codes.npz"""

from mvdzoo.cli import options
from mvdzoo.outputs import write_arrays


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write the codes as .npz: ids, consistent, specific_<view>."""
    import numpy as np

    from mvdzoo.assignment import warn_of_unfamiliar

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    encoding = loaded.encode(data)
    warn_of_unfamiliar(encoding.familiarity)
    codes = {"consistent": encoding.consistent}
    codes |= {f"specific_{view}": code for view, code in encoding.specific.items()}
    arrays = {name: code.cpu().numpy() for name, code in codes.items()}
    write_arrays(out, {"ids": np.array(data.ids, dtype=str)} | arrays)
