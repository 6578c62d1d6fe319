"""ActiveSaddler (Park et al., arXiv 2610.00906), and the fixed orders that it is compared with."""
