# English to German on Multi30k. Run it in the folder that holds the files.
model: {type: transformer, layers: 4, width: 128, feed_forward: 256, heads: 4, dropout: 0.15}
data:
  train: {source: train.en.gz, target: train.de.gz}
  dev: {source: val.en, target: val.de}
  tokenizer: {type: sentencepiece, size: 4000}
  max_length: 100
batching: {max_tokens: 2048}
objective: {type: likelihood, label_smoothing: 0.1}
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0}
schedule: {type: linear, warmup_steps: 400}
train: {max_steps: 3700, save_every: 500, keep: 5, log_every: 50}
eval: {every: 750, metrics: [bleu, loss]}
decode: {beam_size: 5}
