"""The paper's single examples: the drug trial (Table 1, Figure 5), one sweep (Figure 3), and Asia (section 6.4)."""

import numpy as np
import pandas as pd

import ivbits
from reproduction.shared import CLASSICAL, PAPER, PROVEN, legend, panels, paper_estimates
from reproduction.workspace import Record, Workspace

LUNG_CANCER_BITS = 0.31


def _leaky_drug(work: Workspace, leakage: float) -> Record:
    found = ivbits.bounds(ivbits.example("drug"), leakage=leakage, budget=work.budget)
    names = ("paper_lower", "paper_upper", "proven_lower", "proven_upper")
    return dict(zip(names, (*found.information, *found.outer), strict=True))


def drug(work: Workspace) -> None:
    ladder = ivbits.classical(ivbits.example("drug")).ladder()
    rows = [(name, *pair) for name, pair in ladder.items()]
    work.table("table1", pd.DataFrame(rows, columns=["bounds", "lower", "upper"]))
    leaks = (0, 0.002, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1)
    runs = work.runs(_leaky_drug, ({"leakage": leakage} for leakage in leaks))
    work.table("figure5", runs)
    figure, (panel,) = panels(1)
    for end, name in enumerate(("lower", "upper")):
        panel.plot(runs.leakage, runs[f"paper_{name}"], color=PAPER, label="Theorem 4.2")
        panel.plot(runs.leakage, runs[f"proven_{name}"], color=PROVEN, label="Proven bounds")
        panel.axhline(ladder["Natural"][end], color=CLASSICAL, ls=":", label="Natural bounds")
        panel.axhline(ladder["No assumptions"][end], color=CLASSICAL, ls="--", label="No assumptions")
    panel.set(xlabel="Leakage φ (bits)", ylabel="Effect of the drug")
    legend(figure)
    work.figure("figure5", figure)


def sweep(work: Workspace) -> None:
    model = ivbits.simulate.valid(confounding=(0.3, 0.7), rng=0)
    search, proven = ivbits.latent_search(model.table, grid=work.grid), ivbits.common_entropy(model.table)
    row = {"H(U)": model.confounding, **paper_estimates(model.table, work.grid, search.states)}
    work.table("figure3", pd.DataFrame([row | {"lower": proven.lower, "upper": proven.upper}]))
    figure, axes = panels(3)
    measures = {"H(W)": search.entropy, "I(Z;W)": search.dependence, "I(Z;Y|X,W)": search.residual}
    for panel, (name, values) in zip(axes, measures.items(), strict=True):
        points = panel.scatter(search.beta0, values, c=search.beta1, s=2)
        panel.set(xlabel="β₀", ylabel=f"{name} (bits)", xlim=(1.02, -0.02))
    axes[0].axhline(proven.lower, color=PROVEN, label="Proven least H(W) for an exact fit")
    figure.colorbar(points, ax=axes, label="β₁")
    legend(figure)
    work.figure("figure3", figure)


def _asia_sweep(work: Workspace, states: int, seed: int) -> Record:
    return paper_estimates(ivbits.example("asia"), work.grid, states, seed)


def asia(work: Workspace) -> None:
    table = ivbits.example("asia")
    cases = [{"states": states, "seed": seed} for states in (2, 3, 4) for seed in range(10)]
    sweeps = work.runs(_asia_sweep, cases)
    work.table("asia_sweeps", sweeps, show=False)
    plain, full = (ivbits.common_entropy(table, exchangeable=option) for option in (False, True))
    limited, free = (ivbits.bounds(table, bits, exchangeable=False) for bits in (LUNG_CANCER_BITS, None))
    searched = ivbits.latent_search(table, exchangeable=False, grid=work.grid).estimate
    rows = [
        ("plain CCE", "paper_1e-5", searched, searched),
        ("plain CCE", "proven", plain.lower, plain.upper),
        *(
            ("CCE_IV, range over seeds and states", name, np.min(sweeps[name]), np.max(sweeps[name]))
            for name in sweeps.columns[2:]
        ),
        ("CCE_IV", "proven", full.lower, full.upper),
        ("effect at 0.31 bits", "Theorem 4.2", *limited.information),
        ("effect at 0.31 bits", "proven", *limited.outer),
        ("effect with no limit", "proven", *free.outer),
    ]
    work.table("asia", pd.DataFrame(rows, columns=["quantity", "method", "lower", "upper"]))
    verdicts = {name: int((sweeps[name] > LUNG_CANCER_BITS).sum()) for name in sweeps.columns[2:]}
    proof = ivbits.falsify(table, LUNG_CANCER_BITS).falsified
    work.table("asia_falsified", pd.DataFrame([{"sweeps": len(sweeps), **verdicts, "proven": proof}]))
