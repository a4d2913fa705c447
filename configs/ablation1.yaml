# pargan train --task ablation1 --data SYNTHIA --preset paper
# Supplement Table 6, ablation 1.
preset: paper
dataset: synthia
source: summer
targets: [winter]
generator:
  p_input: once
discriminator:
  p_input: every
