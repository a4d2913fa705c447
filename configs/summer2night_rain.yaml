# pargan train --task summer2night_rain --data SYNTHIA --preset paper
# Supplement Figure 9.
dataset: synthia
source: summer
targets: [night, rain]
