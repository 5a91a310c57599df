"""CCSGD beside the baselines: ``compare`` gives their limits, and ``simulate`` what they do in finite samples."""
