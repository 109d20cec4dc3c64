"""The table for a paper, with a column for each result. A kind of result joins it by registering on `column`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch

from ivbits.errors import InputError
from ivbits.report.text import checks, complier, extrapolation, pleiotropy, ratio, trial
from ivbits.report.text.data import Data, account, caveats, everyone, instrument_name
from ivbits.report.text.estimand import question
from ivbits.report.text.findings import Row, extrapolated, lettered, rows
from ivbits.report.text.layout import Grid, joined, listed
from ivbits.report.text.numbers import down, figure, level, p_text
from ivbits.results.analysis import Findings
from ivbits.results.bounds import Bounds
from ivbits.results.complier import ComplierEffect
from ivbits.results.extrapolation import Extrapolation
from ivbits.results.ratio import ComplierRatio

# A row's quantity, and which of its further figures it gives, if any.
Label = tuple[str, str]


@dataclass(frozen=True)
class Column:
    """What one result puts in the table. Results share a row if they give it the same name.

    Attributes:
        rows: An indented name qualifies the last one that is not.
        notes: Sentences for the foot: what was asked, and any warnings.
        facts: Single figures by name, for under the estimates.
    """

    data: Data
    alpha: float
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)


@singledispatch
def column(result: object) -> Column:
    """Return a result's column."""
    raise InputError(
        f"A {type(result).__name__} has no column, "
        "as the results of complier_effect, bounds, extrapolate and analyze have."
    )


@column.register
def _of_complier_effect(effect: ComplierEffect) -> Column:
    return column(Findings(complier=effect, balance=effect.balance))


@column.register
def _of_ratio(found: ComplierRatio) -> Column:
    return column(Findings(complier=found.difference, balance=found.difference.balance, complier_ratio=found))


@column.register
def _of_bounds(bounds: Bounds) -> Column:
    found = column(Findings(bounds.falsification, bounds))
    limit = ", with the limit" * bounds.assumptions.limited
    return replace(found, rows=[replace(row, name=row.name + limit) for row in found.rows])


@column.register
def _of_extrapolation(found: Extrapolation) -> Column:
    notes = (
        f"The extrapolated ATE is {question(found.units)}.",
        extrapolation.assumed(found),
        extrapolation.warnings(found),
        *caveats(found.table, arms=False),
    )
    facts = {"Breakdown multiple": extrapolation.multiple(found)}
    return Column(found.table, found.alpha, [extrapolated(found)], notes, facts)


@column.register
def _of_analysis(found: Findings) -> Column:
    data, effect, bounds, test = found.table, found.complier, found.bounds, found.falsification
    facts, notes, sampled = {}, list[str](), not data.exact
    if effect:
        for name, one in complier.customary(effect).items():
            facts[f"{name.capitalize()}{' (SE)' * sampled}"] = (
                figure(one.value) + f" ({figure(one.error)})" * sampled
            )
        facts |= {f"{name.capitalize()} (confounded)": one for name, one in trial.comparisons(effect).items()}
        if effect.first_stage_f is not None:
            facts["First-stage effective F"] = f"{effect.first_stage_f:,.1f}"
        notes += (
            f"The LATE is {question(effect.units)}.",
            pleiotropy.disagreement(effect),
            pleiotropy.sign(effect) * pleiotropy.leads(effect),
            complier.doubts(effect),
            trial.arms(effect),
            trial.kaplan_meier(effect),
            ratio.basis(found.complier_ratio) if found.complier_ratio else "",
        )
    if bounds:
        notes.append(f"The bounds are on {question(bounds.estimand)}.")
    if found.sensitivity and (tipping := found.sensitivity.by_influence):
        facts["Breakdown influence (bits)"] = down(tipping.bits)
    if test and sampled:
        facts["Test of the assumptions"] = p_text(test.p_value)
    for placebo in found.balance.placebos if found.balance else ():
        facts[f"Placebo test, {placebo.name}"] = p_text(placebo.p_value)
    notes += checks.placebos(found.balance), *caveats(data, arms=bool(bounds))
    return Column(data, found.alpha, rows(found), notes, facts)


def side_by_side(columns: Mapping[str, Column]) -> tuple[dict[Label, tuple[str, ...]], tuple[str, ...]]:
    """Return each row's cells, and the notes, of which the first is the key to the assumptions."""
    every = columns.values()
    key, explained = lettered(row for one in every for row in one.rows)
    cells = _merged(_estimates(one, key) for one in every)
    for facts in [one.facts for one in every], [_about(one.data) for one in every]:
        cells |= _merged({(name, ""): cell for name, cell in one.items()} for one in facts)
    said: dict[str, list[str]] = {}
    for name, one in columns.items():
        for note in dict.fromkeys(filter(None, [*one.notes, account(one.data).design])):
            said.setdefault(note, []).append(name)
    return cells, (
        f"Assumes: {explained}.",
        *(f"{listed(names)}: " * (len(names) < len(columns)) + note for note, names in said.items()),
    )


def grid(caption: str, names: Sequence[str], cells: Mapping[Label, tuple[str, ...]]) -> Grid:
    """Lay the rows out, with a quantity's further figures indented under it."""
    return Grid(
        caption, ["", *names], [[f"  {part}" if part else name, *row] for (name, part), row in cells.items()]
    )


def _estimates(found: Column, key: Mapping[str, str]) -> dict[Label, str]:
    cells, heading = {}, ""
    for row in found.rows:
        name = f"{heading}, {row.name.strip()}" if row.name.startswith(" ") else (heading := row.name)
        cells[name, ""] = joined(row.estimate, row.overturned * row.rejected)
        cells[name, f"{level(found.alpha)} interval"] = row.interval * (not found.data.exact)
        cells[name, "assumes"] = row.letters(key)
    return cells


def _about(data: Data) -> dict[str, str]:
    return {
        "Outcome": data.outcome.name,
        "Treatment": data.treatment.name,
        "Instrument": instrument_name(data),
        "People": "known distribution" if data.exact else f"{everyone(data):,}",
    }


def _merged(columns: Iterable[Mapping[Label, str]]) -> dict[Label, tuple[str, ...]]:
    """Keep each quantity's figures together, in the order in which the quantities first appear."""
    every = list(columns)
    labels = dict.fromkeys(label for one in every for label in one if one[label] or not label[1])
    names = [name for name, _ in labels]
    return {
        label: tuple(one.get(label, "") for one in every)
        for label in sorted(labels, key=lambda label: (names.index(label[0]), label[1]))
    }
