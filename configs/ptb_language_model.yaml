# An LSTM language model on the Penn Treebank, read as continuous text. Run it in the folder that
# holds the files.
model: {type: language_model, network: lstm, layers: 1, width: 384, embedding: 144, dropout: 0.25}
data:
  train: {text: ptb.train.txt.gz}
  dev: {text: ptb.valid.txt}
  tokenizer: words
  window: 20
batching: {size: 48}
optimizer: {type: adamw, learning_rate: 7e-3, weight_decay: 0.1, clip_norm: 0.5}
schedule: {type: linear, warmup_steps: 100}
train: {max_epochs: 8, log_every: 200, save_every: null}
eval: {every_epochs: 1}
decode: {max_length: 40}
