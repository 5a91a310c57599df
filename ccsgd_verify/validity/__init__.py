"""Does the correction hold for this function, on these rows, at this noise?

Every entry point gets its answer here. They differ in their budget, and not in their method.

question                        answered by
Is it entire, at every θ?       ``trace``, from the operations of one call
If that is not proved, here?    ``circles``, which ``reach`` lays over the region that the noise reaches
Has it a mean and a variance?   the trace's order of growth, or else ``envelope`` and ``steepest_growth``
Does its bias matter?           ``bias``
What is wrong, and where?       ``diagnosis``, ``poles`` and ``faulty_line``

``examination`` asks them in turn and raises if the answer is no, and the guards do so for a loop of calls.
"""
