"""Finds out whether a run could work, and what it would take. It writes nothing."""

from rl.cli.doctor.check import Check
from rl.cli.doctor.software import extras, keys, libraries
from rl.core.types import UserError
from rl.sampling.backends.model_types import LANGUAGE
from rl.study.plan import plan
from rl.study.recipes.recipe import Recipe


def examine(recipe: Recipe | None, ranks: int | None, nodes: int = 1) -> list[Check]:
    checks = libraries()
    try:
        from rl.cli.doctor import hardware
        from rl.cli.doctor.forecast import forecast
        from rl.cli.doctor.inputs import inputs
        from rl.cli.doctor.shape import shape_of
        from rl.training.memory import Workload, memory_of
    except (ImportError, OSError) as error:
        fix = "Install rlvr-lab again, in a new environment."
        return [*checks, Check("FAIL", "libraries", f"Cannot import: {error}", fix)]

    machine = hardware.this_machine()
    # As `rlvr launch` would start it. One process that nobody launched ignores train.sharding.
    in_all = nodes * (ranks or max(machine.gpus, 1))
    launched = in_all if ranks or in_all > 1 else None
    checks += [*hardware.devices(machine, recipe, launched), *keys(recipe)]
    if not recipe:
        return checks
    checks += inputs(recipe)
    origins: dict[str, Recipe] = {}  # of the models that stages will make
    plans = []
    for run in plan(recipe).runs:
        checks += extras(run, launched is not None)
        first = origins[str(run.product)] = origins.get(run.model, run)
        if first.stage_kind.model_type != LANGUAGE:  # the estimates are for language models
            continue
        try:
            shape = shape_of(run.model_copy(update={"model": first.model, "new": first.new}))
        except UserError as error:
            served = not run.eval.capabilities.holds_weights  # it then needs only its name
            checks.append(Check("warn" if served else "FAIL", "model", str(error)))
            continue
        if run.trains:
            plans.append(Workload(run, shape, machine.device, launched))
        checks.append(hardware.model(run, shape))
    if plans:
        largest = max(plans, key=lambda each: memory_of(each).peak)
        checks += hardware.memory(machine, largest.settings, largest.shape, launched)
        checks.append(hardware.disk(recipe, plans))
    if not any(check.status == "FAIL" for check in checks):
        checks += forecast(recipe)
    return list(dict.fromkeys(checks))
