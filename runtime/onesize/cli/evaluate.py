"""`onesize eval`."""

from pathlib import Path
from typing import Annotated

import typer

from onesize.cli.common import Json, Policy, Seed, Vary, parse_ranges, report
from onesize.errors import InputError

app = typer.Typer()


def _refuse(context: typer.Context, env: str, *names: str) -> None:
    for option in context.command.params:
        if option.name in names and context.params[str(option.name)] != option.default:
            raise InputError(f"{option.opts[0]} does not apply to {env}. Leave it out")


@app.command("eval")
def evaluate(
    context: typer.Context,
    env: Annotated[
        str, typer.Option(metavar="NAME", help="One of ours, a Gymnasium id or a Python file.")
    ] = "balancer",
    policy: Policy = None,
    suite: Annotated[str, typer.Option(metavar="NAME", help="sizes, population or rough.")] = "sizes",
    robot: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Score this robot instead of the suite's own.")
    ] = None,
    size: Annotated[float | None, typer.Option(help="Score this one size.")] = None,
    vary: Vary = None,
    episodes: Annotated[int, typer.Option(min=1, max=10**6, help="Each has a robot of its own.")] = 100,
    extras: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="How many of the robots also stand at rest and take ever larger pushes."
        ),
    ] = 100,
    against: Annotated[
        str | None, typer.Option(metavar="FILE", help="A second policy, compared on the same episodes.")
    ] = None,
    success_return: Annotated[
        float | None,
        typer.Option(help="Count an episode with this return as a success. Not for the balancer."),
    ] = None,
    expert: Annotated[
        bool, typer.Option("--expert", help="Score the expert inside the policy file. Not for the balancer.")
    ] = False,
    practice: Annotated[
        int,
        typer.Option(
            min=0,
            max=100,
            metavar="N",
            help="Episodes that an rl2 policy first plays on each body. Not for the balancer.",
        ),
    ] = 0,
    seed: Seed = 0,
    report_file: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="A new HTML file for the figures and plots."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a policy: the balancer's in PyBullet."""
    ranges = parse_ranges(vary)
    if env != "balancer":
        _refuse(context, env, "suite", "robot", "size", "extras", "against", "report_file")
        from onesize_sim.catalogue import evaluation
        from onesize_sim.catalogue.names import family_named

        if policy in (None, "blind", "lqr", "lqr-fixed", "expert"):
            family_named(env, ranges)  # a wrong name is the first thing to tell
            raise InputError(
                f"{env} needs --policy FILE, which `onesize train` makes. Add --expert to score its expert"
            )
        report(
            evaluation.evaluate(
                env, Path(str(policy)), ranges, episodes, seed, expert, success_return, practice
            ),
            as_json,
        )
        return
    _refuse(context, env, "success_return", "expert", "practice")

    from onesize.files import require_new
    from onesize.policy import open_policy
    from onesize_sim import families, suites

    if report_file:
        require_new(report_file)
    names = [policy, *([against] if against else [])]
    for name in names:
        open_policy(name)  # a bad file is refused before any work is done
    drawn = suites.draw_suite(suite, episodes, seed, families.family_for(robot, size, ranges))
    everyone = [suites.score(name, drawn, extras, progress=True) for name in names]
    result = {"suite": suite, "episodes": episodes, **suites.summary(everyone[0])}
    if against:
        result |= suites.comparison(*everyone)
        result |= {f"against_{key}": value for key, value in suites.summary(everyone[1]).items()}
    report(result, as_json)
    if report_file:
        from onesize_sim.suite_report import write_report

        write_report(report_file, drawn, everyone, seed)
