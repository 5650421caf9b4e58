# English to German on Multi30k. Run it in the folder that holds the files.
model:
  type: transformer
  layers: 4
  width: 128
  feed_forward: 256
  heads: 4
  dropout: 0.25
  inner_dropout: 0.0
data:
  train: {source: train.en.gz, target: train.de.gz}
  dev: {source: val.en, target: val.de}
  tokenizer: {type: sentencepiece, size: 4000}
  max_length: 100
batching: {max_tokens: 2048}
objective: {type: likelihood, label_smoothing: 0.1}
optimizer: {type: muon, learning_rate: 8e-3, weight_decay: 0.1, adam_weight_decay: 0.1}
schedule: {type: linear, warmup_steps: 200}
train: {max_steps: 5500, save_every: 500, keep: 5, log_every: 50}
eval: {every: 1100, metrics: [bleu, loss]}
decode: {beam_size: 5}
