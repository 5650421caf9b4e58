# Sentiment of every phrase in the Stanford Sentiment Treebank, without pretrained vectors. Run it
# in the folder that holds the trees.
model: {type: tree_lstm, width: 100, embedding: 200, dropout: 0.4}
data:
  train: {tree: train.txt}
  dev: {tree: dev.txt}
  tokenizer: {type: words, lowercase: true}
batching: {size: 32, bucket: false}
objective: {type: likelihood, label_smoothing: 0}
optimizer: {type: adam, learning_rate: 3e-3}
schedule: {type: linear, warmup_steps: 50}
train: {max_epochs: 6, log_every: 100, save_every: null}
eval: {every_epochs: 1}
