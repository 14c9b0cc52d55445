"""Results as a Markdown table and as JSON."""
import json

from .runner import Result
from .workloads import Contender, Measure, Target

SHORT_NAMES = {Measure.P50: "p50", Measure.P99: "p99", Measure.CPU: "CPU", Measure.MEMORY: "bytes"}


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
    goal = (f"{SHORT_NAMES.get(target.measure, 'TPS')} {'≥' if target.is_minimum else '≤'} {target.bound:g}"
            f"{'×' if target.against else ''}")
    if target.against is Contender.CONTROL:
        goal += f" the control ({times(result.achieved(target))})"
    elif target.measure is Measure.MEMORY:
        goal += f" ({figure(result, Contender.PGCARPOOL, target.measure)} bytes, "
        goal += f"{times(result.ratio(target.measure))})"
    return f"{goal}: {'met' if result.met(target) else '**missed**'}"


def row(result: Result, with_direct: bool) -> list[str]:
    workload = result.workload
    notes = [verdict(result, target) for target in workload.targets]
    if workload.setup.replica:
        notes.append(f"{figure(result, Contender.PGCARPOOL, Measure.OFFLOAD)}% of reads on the replica")
    rival = "; against pgpool-II" if workload.rival is Contender.PGPOOL else ""
    return [workload.name, workload.description + rival,
            *([figure(result, Contender.DIRECT, Measure.TPS)] if with_direct else []),
            figure(result, Contender.PGCARPOOL, Measure.TPS), times(result.ratio(Measure.TPS)),
            figure(result, Contender.PGCARPOOL, Measure.CPU),
            *(times(result.ratio(measure)) for measure in (Measure.CPU, Measure.P50, Measure.P99)),
            "; ".join(notes)]


def markdown(results: list[Result], conditions: str) -> str:
    with_direct = any(Contender.DIRECT in result.rounds for result in results)
    figures = [*(["direct TPS"] if with_direct else []), "TPS", "ratio", "CPU (µs)", "ratio", "p50", "p99"]
    table = [["workload", "load", *figures, "targets"], ["---", "---", *["--:"] * len(figures), "---"],
             *(row(result, with_direct) for result in results)]
    met = [result.met(target) for result in results for target in result.workload.targets]
    return "\n".join([conditions, "", *(f"| {' | '.join(cells)} |" for cells in table), "",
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
