# pargan train --task summer2fall --data SYNTHIA --preset paper
# Supplement Table 3c.
dataset: synthia
source: summer
targets: [fall]
