# Sentiment of every phrase in the Stanford Sentiment Treebank, without pretrained vectors. Run it
# in the folder that holds the trees.
model: {type: tree_lstm, width: 150, embedding: 300, dropout: 0.5, word_dropout: 0.01}
data:
  train: {tree: train.txt}
  dev: {tree: dev.txt}
  tokenizer: {type: words, lowercase: true}
batching: {size: 32, bucket: false}
objective: {type: likelihood, label_smoothing: 0}
# The loss is a mean over nodes, so gradients are small and the accumulator must start smaller.
optimizer: {type: adagrad, learning_rate: 0.06, initial_accumulator_value: 1e-6, clip_norm: null}
schedule: {type: linear, warmup_steps: 20}
train: {max_epochs: 5, log_every: 100, save_every: null}
eval: {every_epochs: 1}
