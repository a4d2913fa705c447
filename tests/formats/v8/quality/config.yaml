name: source2dark_dim
preset: quality
source: source
targets:
- dark
- dim
domains: {}
ranges: {}
dataset: null
data: ../data
input_range: null
size: 16
batch_size: 2
uses_per_read: 8
graded_images: 2000
validation_images: 48
steps: 12
minutes: null
epochs: null
seed: 0
generator:
  kind: unet
  filters: 2
  blocks: 1
  margin: 8
  skips: false
  p_input: once
  imagenet_features: true
  gamma_interpolation: true
discriminator:
  filters: 32
  layers: 3
  scales: 1
  norm: true
  p_input: projection
  score: patch
  statistics: false
  jitter: 0.0625
  pool: 0
  backbone_blocks:
  - 1
  heads_only: true
loss:
  cycle: 0.0
  cycle_noise: 0.0
  regressor: 2.0
  regressor_half_life: 1500
  mixing: 0.0
  structure: 3.0
  structure_delta: 0.08
  pixel: 0.3
optimizer:
  learning_rate: 0.003
  beta1: 0.0
  beta2: 0.99
  decay_from: 0.5
  average: 0.99
precision: auto
xla: auto
strategy: single
checkpoint_seconds: 120.0
keep_checkpoints: 2
cache_gigabytes: 2.0
