"""What is known of a problem before its checks run. It measures, and gives no verdicts.

The study itself
    ``pilot`` is the record that every case shares, and ``models`` makes one for a PyTorch or JAX model.
Can the score be used?
    ``admission`` holds it to its rules, and ``loss_gradient`` to its loss.
Rows
    ``invented_rows`` stand in for a sample. ``batches`` adds errors and draws of V. ``decorrelation`` separates the
    components that a far-off origin makes collinear.
Values of θ
    ``optimum`` finds the root, and ``training`` runs Adam where there is none. ``search`` lists where to look for a
    fault. ``signs`` and ``runaway`` tell whether SGD descends at all.
The size of a bias
    ``row_bias`` gives it at single rows, and ``shifts`` in the parameters.
Is the variance finite over a sample?
    ``clean_tails`` reads the tails that a sample shows, and ``far_tails`` those beyond it.
"""
