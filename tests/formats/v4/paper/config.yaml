name: source2dark_dim
preset: paper
source: source
targets:
- dark
- dim
ranges: {}
dataset: null
data: ../data
input_range: null
size: 16
batch_size: 1
uses_per_read: 1
steps: 12
minutes: null
epochs: null
seed: 0
generator:
  kind: resnet
  filters: 4
  blocks: 1
  margin: 0
  skips: false
  p_input: once
discriminator:
  filters: 4
  layers: 2
  scales: 1
  norm: true
  p_input: once
  score: mean
  statistics: false
  jitter: 0.0
  pool: 2
loss:
  cycle: 10.0
  cycle_noise: 0.0
  regressor: 0.0
  regressor_half_life: 0
  mixing: 0.0
optimizer:
  learning_rate: 0.0001
  beta1: 0.5
  beta2: 0.999
  decay_from: 0.5
  average: 0.0
precision: auto
xla: auto
strategy: single
checkpoint_seconds: 300.0
keep_checkpoints: 2
cache_gigabytes: 2.0
