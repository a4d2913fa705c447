# pargan train --task cyclegan --data SYNTHIA --preset paper
# Supplement Table 5's baseline: the same networks without p. For its other rows, add --set targets=[fog] and so on.
preset: paper
dataset: synthia
source: summer
targets: [winter]
generator:
  p_input: none
discriminator:
  p_input: none
