# pargan train --task ablation3 --data SYNTHIA --preset paper
# Supplement Table 6, ablation 3.
preset: paper
dataset: synthia
source: summer
targets: [winter]
generator:
  p_input: decoder
discriminator:
  p_input: once
