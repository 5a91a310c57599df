"""How much to simulate at once."""

BLOCK_VALUES = 2**15  # numbers per block of a simulation: its arrays stay in the processor's cache
