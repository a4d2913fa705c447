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
size: 192
zoom: 1.0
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
  imagenet_features: true
  gamma_interpolation: true
  fine_filters: 8
  edge_aware: true
loss:
  kind: one_sided
  regressor: 2.0
  regressor_half_life: 1500
  structure: 3.0
  structure_delta: 0.08
  pixel: 0.3
  relativistic: true
  penalty: 1.0
  style: 0.5
  style_distance: 0.0
discriminator:
  filters: 32
  score: patch
  jitter: 0.0625
  backbone_blocks:
  - 1
  grid_size: 2
  window: true
optimizer:
  learning_rate: 0.0004
  beta1: 0.0
  beta2: 0.99
  decay_from: 0.5
  average: 0.999
precision: auto
xla: auto
strategy: single
deterministic: false
early_stopping: false
checkpoint_seconds: 120.0
keep_checkpoints: 2
cache_gigabytes: 2.0
