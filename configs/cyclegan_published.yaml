# pargan train --task cyclegan_published --data horse2zebra --preset paper
# CycleGAN as Zhu et al. (2017) trained it. DIR holds trainA/ and trainB/, or source/ and target/.
preset: paper
source: source
targets: [target]
size: 256
zoom: 1.1171875  # Crops of 256 pixels from 286.
generator:
  p_input: none
discriminator:
  p_input: none
  score: patch
loss:
  identity: 5
optimizer:
  learning_rate: 2e-4
