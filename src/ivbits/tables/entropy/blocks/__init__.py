"""The blocks of constraints from which every program about an instrument is composed.

Axes are named v (stratum), u (state of the confounder), z (instrument), x (treatment), y (outcome) and
ρ (response function). Every mass is a share of the whole population: within a stratum, the tables of an
exchangeable instrument sum to P(v) in each arm, and those of a confounded one sum to P(v) over all arms.
"""
