import numpy as np
import pytest

from ccsgd_verify._util.fourier import not_holomorphic

Z = 0.3 + 2 * np.exp(2j * np.pi * (np.arange(128) + 0.2) / 128)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_it_tells_holomorphic_values_from_others(dtype):
    # The third and the fourth alias: one grows fast, and the other has a pole just outside the circle.
    sound = [Z**3, 0 * Z, np.exp(20 * Z), 1 / (Z - 2.4), Z + np.nan]
    faulty = [Z.conj() ** 4, Z.real, np.maximum(Z, 0), np.tanh(Z), np.log(Z), Z.real > 1]
    flagged = not_holomorphic(np.column_stack(sound + faulty).astype(dtype), np.finfo(dtype).eps)
    assert flagged.tolist() == [False] * len(sound) + [True] * len(faulty)
