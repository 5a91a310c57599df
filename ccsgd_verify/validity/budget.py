"""How many rows and draws a look at a function gets, at every effort. ``checks/effort.py`` has the sizes that vary."""

FEW_ROWS = 16  # where each costs hundreds of calls, or a pass through a whole model
CLOSE_ROWS = 64  # that are searched closely; half of them are the most unusual
SAMPLE_ROWS = 1024  # that stand for a whole data set: a mean over them is good to 3% of the spread
# Of a bias. The first usually settle whether it matters, and the most give that of a pole to an eighth.
FIRST_DRAWS, MOST_DRAWS = 512, 2**14
MOST_VALUES = 2**25  # points times columns, in one estimate
SLOWER = 8  # times fewer draws and rows, for a score that takes one row at a time
