# pargan train --task summer2spring --data SYNTHIA --preset paper
# Supplement Table 3d.
dataset: synthia
source: summer
targets: [spring]
