# pargan train --task ablation5 --data SYNTHIA --preset paper
# Supplement Table 6, ablation 5.
preset: paper
dataset: synthia
source: summer
targets: [winter]
generator:
  p_input: decoder
discriminator:
  p_input: every
