# pargan train --task summer2sunset --data SYNTHIA --preset paper
# Figure 1, and supplement Tables 3f and 5 and Figure 3.
dataset: synthia
source: summer
targets: [sunset]
