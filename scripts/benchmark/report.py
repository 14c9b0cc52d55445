"""Results as a Markdown table and as JSON."""
import json

from .runner import Result
from .workloads import Contender, Measure, Target

COLUMNS = (Contender.PGBOUNCER, Contender.PGPOOL, Contender.PGCARPOOL, Contender.DIRECT)


def number(value: float) -> str:
    """With at least three significant digits."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{decimals}f}"


def figure(result: Result, contender: Contender, measure: Measure) -> str:
    if contender in result.failures:
        return "failed"
    value = result.median(contender, measure)
    return "" if value is None else number(value)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def verdict(result: Result, target: Target) -> str:
    goal = f"{'≥' if target.is_minimum else '≤'} {target.bound:g}{'×' if target.against else ''}"
    if target.against is Contender.CONTROL:
        goal += f" the control's {figure(result, target.against, target.measure)}"
        goal += f" ({times(result.achieved(target))})"
    return f"{goal}: {'met' if result.met(target) else '**missed**'}"


def rows(result: Result) -> list[list[str]]:
    workload = result.workload
    optional = {Measure.MEMORY: workload.setup.idle_clients, Measure.OFFLOAD: workload.setup.replica}
    measures = [each for each in Measure if optional.get(each, True)]
    return [[f"{workload.name}: {workload.description}" if measure is Measure.TPS else "",
             measure.value,
             *(figure(result, contender, measure) for contender in COLUMNS),
             times(result.ratio(measure)),
             "; ".join(verdict(result, target) for target in workload.targets if target.measure is measure)]
            for measure in measures]


def markdown(results: list[Result], conditions: str) -> str:
    table = [["workload", "measure", *(contender.value for contender in COLUMNS), "ratio", "target"],
             ["---", "---", *["--:"] * (len(COLUMNS) + 1), "---"],
             *(row for result in results for row in rows(result))]
    met = [result.met(target) for result in results for target in result.workload.targets]
    return "\n".join([conditions, "", *(f"| {' | '.join(row)} |" for row in table), "",
                      f"Targets met: {sum(met)} of {len(met)}."])


def as_json(results: list[Result], conditions: str) -> str:
    workloads = [{
        "name": result.workload.name,
        "description": result.workload.description,
        "medians": {contender.value: {measure.name.lower(): result.median(contender, measure)
                                      for measure in rounds[0]}
                    for contender, rounds in result.rounds.items()},
        "rounds": {contender.value: [{measure.name.lower(): value for measure, value in figures.items()}
                                     for figures in rounds]
                   for contender, rounds in result.rounds.items()},
        "failures": {contender.value: text for contender, text in result.failures.items()},
        "targets": [{"measure": target.measure.name.lower(),
                     "against": target.against.value if target.against else None,
                     "minimum" if target.is_minimum else "maximum": target.bound,
                     "achieved": result.achieved(target),
                     "met": result.met(target)} for target in result.workload.targets],
    } for result in results]
    units = {measure.name.lower(): measure.value for measure in Measure}
    return json.dumps({"conditions": conditions, "measures": units, "workloads": workloads}, indent=2)
