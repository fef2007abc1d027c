"""The `nownext` command. Each subcommand imports what it needs late, so that `serve` never loads PyTorch."""

import sys

import typer

from nownext.commands import (
    add_items,
    batch,
    compare,
    demo,
    dump,
    evaluate,
    export,
    inspect,
    load,
    report,
    serve,
    train,
)
from nownext_core.errors import NownextError
from nownext_core.util.progress import say

app = typer.Typer(
    help="Next-item recommendations that know what time it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    inspect.inspect,
    train.train,
    evaluate.evaluate,
    compare.compare,
    export.export,
    add_items.add_items,
    load.load,
    serve.serve,
    dump.dump,
    batch.batch,
    report.report,
):
    app.command()(command)

_EXTRAS = {
    **dict.fromkeys(("torch", "onnx", "onnxscript", "safetensors", "matplotlib", "scipy"), "train"),
    "sentence_transformers": "text",
}


def main() -> None:
    try:
        app(prog_name="nownext")
    except NownextError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        _refuse(
            f"This command needs {error.name}. In nownext's source folder, run: pip install '.[{_EXTRAS[error.name]}]'"
        )


def _refuse(message: str) -> None:
    say(f"Error: {message}")
    sys.exit(2)
