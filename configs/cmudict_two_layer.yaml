# Pronunciations of English words from the two-layer GRU decoder.
# Run it in the folder that holds the split of the CMU Pronouncing Dictionary.
model: {type: recurrent, decoder: two_layer, width: 160, encoder_width: 96, embedding: 64, attention: 64, dropout: 0.0}
data:
  train: {file: train.txt, separator: "  ", source: 0, target: 1}
  dev: {file: dev.txt, separator: "  ", source: 0, target: 1}
  tokenizers: {source: characters, target: words}
batching: {max_tokens: 1536}
optimizer: {type: adam, learning_rate: 6e-3}
schedule: {type: linear, warmup_steps: 150}
train: {max_epochs: 4, log_every: 200, save_every: 1000}
eval: {every_epochs: 4, metrics: [error_rate, loss], multiple_references: true}
