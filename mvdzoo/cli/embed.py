"""Example: mvdzoo embed edge-mnist digits/ -o codes.npz"""

from functools import partial

from mvdzoo.cli import options


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write the codes as .npz or .parquet: ids, consistent, specific_<view>."""
    from mvdzoo.gallery.embedding import write_codes
    from mvdzoo.gallery.processes import launched

    with launched(partial(options.open_model, model), device) as processes:
        if processes is not None:
            write_codes(processes, options.open_data(input, pattern, False, out), out, skip)
