"""The paper's latent search, in words."""

from ivbits.core.public import words
from ivbits.report.text.layout import paragraphs
from ivbits.results.latent_search import LatentSearch


@words.register
def _latent_search(search: LatentSearch) -> str:
    target = "CCE_IV" if search.exchangeable else "plain CCE"
    return paragraphs(
        f"Latent search found no estimate of {target}. More states, iterations or a larger threshold may find one."
        if search.best is None
        else f"Latent search estimates {target} at {search.estimate:.4f} bits.",
        f"{search.passed.sum():,} of {len(search.entropy):,} runs with {search.states} hidden states met "
        f"the threshold of {search.threshold:g} bits.",
        "The search gives an estimate from above, so it can never falsify an instrument: it may have missed a simpler "
        "confounder. It can also fall short, since a run need only meet the threshold. For proven limits use "
        "common_entropy, or the entropy command.",
    )
