"""The claims about a training loop: what the kinds of loop share, then a folder for each kind.

calling          runs someone's loop, and turns what goes wrong into a failure
mistakes         the mistakes that have a name, each with its advice
omegas           covariances to try a loop at
equal_rows       finds repeats among draws or inputs
draws/           the test of the law of V, where the draws can be seen
ranks/           the comparison of a loop's results with the reference's, which needs no sight of V
implementation/  a loop that takes its score as an argument
black_box/       a loop whose score is built in
training/        a whole training loop, with any optimiser

Each kind's ``suite`` lists its checks.
"""
