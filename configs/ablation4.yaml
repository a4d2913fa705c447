# pargan train --task ablation4 --data SYNTHIA --preset paper
# Supplement Table 6, ablation 4.
preset: paper
dataset: synthia
source: summer
targets: [winter]
generator:
  p_input: encoder
discriminator:
  p_input: every
