"""Example: mvdzoo index photos catalogue/ -o shop.gallery"""

from typer import echo

from mvdzoo.cli import options


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Encode items into a gallery for `search`, or add them to one. A known id is replaced."""
    from mvdzoo.gallery import Gallery

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    gallery = Gallery.load(out, loaded) if out.exists() else Gallery(loaded)
    before = len(gallery)
    gallery.add(data)
    gallery.save(out)
    added = len(gallery) - before
    echo(f"{out} holds {len(gallery)} items: {added} added, {len(data) - added} replaced.")
