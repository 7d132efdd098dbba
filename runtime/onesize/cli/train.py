"""`onesize train` and `onesize export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from onesize.cli.common import Json, Vary, parse_ranges, report

app = typer.Typer()


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the run.")],
    env: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="One of ours, a Gymnasium id or a Python file. [default: balancer]"
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="ppo, hcp, hcp-a, harl, harl-nm, harl-a (the default) or rl2."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**12, help="Environment steps, probes included, expert apart.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="[default: 0]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")] = False,
    expert: Annotated[
        str | None, typer.Option(metavar="FILE", help="An ONNX expert to use instead of training one.")
    ] = None,
    sim: Annotated[
        Literal["fast", "pybullet"] | None,
        typer.Option(help="fast (the default) only finishes in PyBullet; pybullet does it all there."),
    ] = None,
    robot: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Train for this robot, not for all balancers.")
    ] = None,
    size: Annotated[float | None, typer.Option(help="Train for this one size.")] = None,
    vary: Vary = None,
    device: Annotated[
        Literal["cpu", "cuda"], typer.Option(help="Where the nets learn. A run may resume on the other.")
    ] = "cpu",
    as_json: Json = False,
) -> None:
    """Train a policy and export it to DIR/policy.onnx."""
    options = {"env": env, "method": method, "steps": steps, "seed": seed, "expert": expert, "sim": sim}
    bodies = {"robot": robot, "size": size, "vary": parse_ranges(vary) or None}
    given = {name: value for name, value in {**options, **bodies}.items() if value is not None}

    import msgspec

    from onesize_trainer import run

    report(msgspec.structs.asdict(run.train(out, resume, None, device, **given)), as_json)


@app.command()
def export(
    run_dir: Annotated[Path, typer.Argument(help="The folder of a run, finished or not.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .onnx file.")],
    env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed for a run on your own code.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a run's last checkpoint as a policy file."""
    from onesize_trainer import run

    report({"policy": str(out), "max_error": run.export_run(run_dir, out, env)}, as_json)
