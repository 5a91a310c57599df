"""The check by which ``ccsgd`` and ``corrected_score`` refuse a score that the correction leaves biased.

It asks three questions. ``growth``: does the corrected score have a mean at all? ``defect``: is the score provably
not entire within reach of the noise? ``size``: if so, does the bias matter? ``check`` asks them, on the rows that
``sample`` picks, unless ``memory`` shows that a recent call has answered them already.
"""
