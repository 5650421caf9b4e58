# Goes on from the middle of `make demo`, and trains for whole words right in place of likelihood.
init_from: runs/demo/checkpoints/1000
data:
  train: {dataset: cmudict}
  dev: {examples: 2000}
batching: {max_tokens: 1024}
objective:
  {type: policy_gradient, reward: exact_match, discount: 0.0, samples: 4, baseline: other_samples}
optimizer: {type: adam, learning_rate: 1e-4}
schedule: {type: linear, warmup_steps: 20}
train: {max_steps: 100, log_every: 25}
eval: {every: 50, metrics: [reward, error_rate, loss]}
decode: {beam_size: 1}
