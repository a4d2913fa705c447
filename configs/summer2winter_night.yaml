# pargan train --task summer2winter_night --data SYNTHIA --preset paper
# Figure 5, and supplement Table 4 and Figure 6.
dataset: synthia
source: summer
targets: [winter, night]
