# pargan train --task summer2dawn_sunset_night --data SYNTHIA --preset paper
# Supplement Figure 5.
dataset: synthia
source: summer
targets: [dawn, sunset, night]
