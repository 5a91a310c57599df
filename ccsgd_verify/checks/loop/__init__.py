"""The claims about a training loop: what the kinds of loop share, then a folder for each kind.

calling          runs someone's loop, and turns what goes wrong into a failure
under_test       a loop with its score in place, and the reference that it is compared with
omegas           covariances to try a loop at
covariances      how near to Ω the covariance of V must be, and the common ways to miss it
normal_terms     bounded functions of a normal, by which the law of V is tested
rank_test        compares a loop's results in law with the reference's
short_runs       claims about one step, and ``convergence`` about many, tested by that comparison
implementation/  a loop that takes its score as an argument
black_box/       a loop whose score is built in
training/        a whole training loop, with any optimiser

Each folder's ``suite`` lists its checks.
"""
