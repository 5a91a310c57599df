"""Finds the expression in the user's score at which a fault arises. It explains a failure, and never decides one.

The score is run a number of times while the value of each expression is recorded. A fault is a symptom that can be
read from one expression's values over those runs, such as negative frequencies on a circle. The symptom is followed
back from the score's result to the expressions that have it while their operands do not.
"""
