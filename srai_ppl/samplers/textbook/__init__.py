"""Textbook samplers, written on `sp.Kernel` as yours would be: to read, to copy and to race.

Each module has a `State`, the functions `init`, `step` and `adapt`, and `kernel()`, which joins
them into a `method`.

Examples:
    >>> import srai_ppl as sp
    >>> from srai_ppl.samplers.textbook import mala
    >>> mala.kernel()
    Kernel(mala.step)
"""
