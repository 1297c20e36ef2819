"""Polynomials that are orthonormal over the training rows, as R's `poly` gives them.

    b[k] p[k+1](x) = (x − centre − a[k]) p[k](x) − b[k−1] p[k−1](x)

The recurrence is stored as one list: the centre, the constant p[0], then each a[k] and b[k].
"""

import numpy as np

from srai_ppl.errors import DataError


def learn_polynomials(x: np.ndarray, degree: int, name: str) -> list[float]:
    """The recurrence of the first `degree` polynomials on `x`."""
    if (distinct := len(np.unique(x))) <= degree:
        raise DataError(
            f"poly({name}, {degree}) needs {degree + 1} distinct values of {name}, "
            f"which has {distinct}. Lower the degree."
        )
    recurrence = [x.mean(), len(x) ** -0.5]
    centred = x - recurrence[0]
    previous, current, norm = np.zeros_like(x), np.full_like(x, recurrence[1]), 0.0
    for _ in range(degree):
        shift = centred @ current**2
        following = (centred - shift) * current - norm * previous
        norm = float(np.linalg.norm(following))
        previous, current = current, following / norm
        recurrence += [shift, norm]
    return recurrence


def orthogonal_polynomials(x: np.ndarray, recurrence: np.ndarray) -> np.ndarray:
    """A column for each degree from 1 up."""
    centred = x - recurrence[0]
    columns, norm = [np.zeros_like(x), np.full_like(x, recurrence[1])], 0.0
    for shift, next_norm in recurrence[2:].reshape(-1, 2):
        columns.append(((centred - shift) * columns[-1] - norm * columns[-2]) / next_norm)
        norm = next_norm
    return np.column_stack(columns[2:])
