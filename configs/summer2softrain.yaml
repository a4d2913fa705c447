# pargan train --task summer2softrain --data SYNTHIA --preset paper
# Supplement Tables 3a and 5 and Figures 3 and 7.
dataset: synthia
source: summer
targets: [softrain]
