# pargan train --task summer2night --data SYNTHIA --preset paper
# The single-target counterpart of the night parameter in Figure 5.
dataset: synthia
source: summer
targets: [night]
