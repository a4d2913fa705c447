# pargan train --task ablation2 --data SYNTHIA --preset paper
# Supplement Table 6, ablation 2.
preset: paper
dataset: synthia
source: summer
targets: [winter]
generator:
  p_input: encoder
discriminator:
  p_input: once
