"""The command line. Each command imports its code when it is called, so start-up stays quick."""

import io
import sys

import typer

from onesize.cli import bringup, deploy, evaluate, flash, hil, logs, reproduce, robot, train
from onesize.errors import OnesizeError

# The extra that brings each optional library.
EXTRAS = {
    **dict.fromkeys(["gymnasium", "numba", "PIL", "pybullet", "scipy", "tqdm"], "sim"),
    "matplotlib": "plots",
    "Box2D": "box2d",
    "ray": "cluster",
    **dict.fromkeys(["metaworld", "mujoco"], "metaworld"),
    **dict.fromkeys(["mpremote", "platformio", "SCons"], "firmware"),
    **dict.fromkeys(["defusedxml", "trimesh", "xacro", "yourdfpy"], "urdf"),
    **dict.fromkeys(["ezdxf", "manifold3d"], "cad"),
    **dict.fromkeys(["filelock", "onnx", "safetensors", "tensorboardX", "torch"], "train"),
}


def _new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _run(app: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a robot's name may not fit the terminal's encoding
    try:
        app()
    except OnesizeError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in EXTRAS:
            raise
        extra = EXTRAS[library]
        print(
            f"error: this needs the [{extra}] extra, as {library} is not installed. "
            f'In your onesize checkout, run: pip install ".[{extra}]"',
            file=sys.stderr,
        )
        sys.exit(2)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def main() -> None:
    app = _new_app()
    app.info.help = "Train one control policy and run it on robots of different sizes."
    app.info.no_args_is_help = True
    for commands in (deploy, bringup, flash, hil, logs, train, evaluate, reproduce):
        app.add_typer(commands.app)
    app.add_typer(robot.app, name="robot")
    _run(app)


def deploy_main() -> None:
    app = _new_app()
    app.command()(deploy.deploy)
    _run(app)
