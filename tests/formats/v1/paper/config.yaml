name: source2target
preset: paper
source: source
targets:
- target
ranges: {}
dataset: null
data: ../data
size: 16
batch_size: 1
steps: 12
minutes: null
epochs: null
seed: 0
generator:
  kind: resnet
  filters: 4
  blocks: 1
  skips: false
  p_input: once
discriminator:
  filters: 4
  layers: 2
  scales: 1
  norm: true
  p_input: once
  score: mean
  pool: 2
loss:
  cycle: 10.0
  regressor: 0.0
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
