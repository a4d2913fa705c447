# pargan train --task summer2winter_night_softrain --data SYNTHIA --preset paper
# Figure 6 and supplement Figure 8.
dataset: synthia
source: summer
targets: [winter, night, softrain]
