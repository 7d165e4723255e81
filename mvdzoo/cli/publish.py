"""Example: mvdzoo publish --namespace my-team"""

from typing import Annotated

from typer import Option, echo

from mvdzoo.cli import options


def command(
    namespace: Annotated[str, Option(help="Your user or organisation on the Hub.")],
    private: Annotated[bool, Option("--private", help="Make new repos private.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Upload the zoo, with its cards, to the Hugging Face Hub."""
    from mvdzoo.zoo.publish import publish_zoo

    echo("\n".join(publish_zoo(namespace, private=private, overwrite=overwrite)))
