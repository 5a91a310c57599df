"""The test of the law of V. Each kind of loop has its own way to get at the draws, and hands them here.

covariance    how near to Ω the covariance of V must be, and the common ways to miss it
gross_errors  repeats, and a covariance or tails that are plainly wrong: a rejection is final
terms         functions of the draws whose means are 0 if the law is right
law_test      the experiment that tests those means, and so finds a subtle error
"""
