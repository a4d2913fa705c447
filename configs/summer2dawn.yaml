# pargan train --task summer2dawn --data SYNTHIA --preset paper
# Supplement Tables 3e and 5.
dataset: synthia
source: summer
targets: [dawn]
