"""The forward algorithm for two states."""

from epitope.kernels.jit import Records, entry_kernel


@entry_kernel
def forward(odds: Records, starts: Records, after_normal: float, after_attack: float, at_start: float) -> None:
    """Turn each row's likelihood ratio into the odds of an attack, given its sequence so far."""
    belief = 0.0
    for row in range(len(odds)):
        expected = at_start if starts[row] else belief * after_attack + (1 - belief) * after_normal
        odds[row] *= expected / (1 - expected)
        belief = odds[row] / (1 + odds[row])
