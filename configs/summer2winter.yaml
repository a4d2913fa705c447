# pargan train --task summer2winter --data SYNTHIA --preset paper
# Table 2a, Figure 1, and supplement Tables 5 and 6 and Figures 3 and 7.
dataset: synthia
source: summer
targets: [winter]
