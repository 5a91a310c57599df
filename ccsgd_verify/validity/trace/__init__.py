"""Proves a function entire in z, and bounds its growth, from the operations of one call.

Every number in the call carries a ``Dependence``, which says how the noise moves it. Sums, products, whole powers, exp,
sin and cos of entire functions are entire, so a result that is made of those alone is entire for every θ and row.

The proof works one way. Any other operation on a moving number is a suspect, and it is for a search to say whether
the noise reaches its fault. So is any step that takes a value out of sight, such as a branch on θ or on a row, or a
call of compiled code. A branch on a shape is not seen, so callers trace the shapes that they will run.

``operations`` is the one table for NumPy, PyTorch and JAX, ``dependence`` has its rules, and the other modules
follow the calls of one library each.
"""
