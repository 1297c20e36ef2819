"""The parts of `Conjugate`, `Hierarchical` and `EmpiricalBayes`, whose rows fall into units."""
