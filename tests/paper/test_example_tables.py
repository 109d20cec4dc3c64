import numpy as np
import pytest

import ivbits

SIZES = {"vitamin_a": 23682, "lipid": 337, "homocysteine": 1494, "flu": 2861, "drug": 1000, "asia": None}


@pytest.mark.parametrize(("name", "n"), SIZES.items())
def test_each_example_has_its_published_size_and_credit(name, n):
    table = ivbits.example(name)
    assert table.n == n
    assert any(character.isdigit() for character in table.source)
    assert table.treatment.levels == table.outcome.levels == (0, 1)
    assert table.instrument.levels == tuple(range(table.shape[0]))


def test_asia_follows_from_the_network():
    # The conditional probabilities of Lauritzen and Spiegelhalter 1988, Table 1.
    tuberculosis = 0.01 * 0.05 + 0.99 * 0.01
    joint = np.zeros((2, 2, 2))
    for smoking, (cancer, bronchitis) in enumerate([(0.01, 0.3), (0.1, 0.6)]):
        either = 1 - (1 - tuberculosis) * (1 - cancer)
        for x, (without, with_either) in enumerate([(0.1, 0.7), (0.8, 0.9)]):
            dyspnoea = either * with_either + (1 - either) * without
            joint[smoking, x] = 0.5 * [1 - bronchitis, bronchitis][x] * np.array([1 - dyspnoea, dyspnoea])
    np.testing.assert_allclose(ivbits.example("asia").joint, joint, atol=1e-14)


def test_an_unknown_name_lists_the_examples():
    with pytest.raises(ivbits.InputError, match=r"'lipids'.*asia, drug, flu, homocysteine, lipid, vitamin_a"):
        ivbits.example("lipids")
