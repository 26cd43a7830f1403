"""Property tests draw the same examples in every run."""

from hypothesis.internal.conjecture import providers

# Hypothesis mixes in the constants of whichever of our modules have been imported, even when it is
# seeded, and has no setting for that. The examples would depend on how the tests were shared out.
providers.is_local_module_file = lambda path: False
