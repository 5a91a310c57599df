"""The data as ``fit`` reads them: their sampling, and the faults that leave no estimate."""
