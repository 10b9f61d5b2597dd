"""The built-in optimisers. Importing a module registers its classes."""

from segsweep.core.optimizers import bees, darwinian, fuzzy_swarm, genetic, random_search, real_genetic, swarm

__all__ = ["bees", "darwinian", "fuzzy_swarm", "genetic", "random_search", "real_genetic", "swarm"]
